{{/*
The pod that every component shares. Takes a dict of root, name, values and args, and optionally
env, checksum, port, httpPort, and volumes (each with a name, a source, a path, and perhaps writable).
*/}}
{{- define "labwatt.pod" -}}
{{- $id := list .root .name -}}
{{- $image := .root.Values.image -}}
{{- $tls := "/etc/labwatt/tls" -}}
{{- $env := dict "LABWATT_HOST" "0.0.0.0" "LABWATT_METRICS_PORT" 9470 "LABWATT_TLS_CERT" (print $tls "/tls.crt") "LABWATT_TLS_KEY" (print $tls "/tls.key") "LABWATT_CLIENT_CA" (print $tls "/ca.crt") "LABWATT_CALLERS" "/etc/labwatt/config/callers.toml" -}}
{{- $tracing := and (ne .name "meter") (.root.Values.tracing).endpoint | empty | ternary dict .root.Values.tracing -}}
{{- with $tracing }}{{ $env = merge $env (dict "OTEL_EXPORTER_OTLP_ENDPOINT" .endpoint) (.env | default dict) }}{{ end -}}
{{- $volumes := concat (.volumes | default list) (list
  (dict "name" "tls" "path" $tls "source" (dict "secret" (dict "secretName" (include "labwatt.tlsSecret" $id) "defaultMode" 288)))
  (dict "name" "config" "path" "/etc/labwatt/config" "source" (dict "configMap" (dict "name" (include "labwatt.name" $id))))
  (dict "name" "tmp" "path" "/tmp" "writable" true "source" (dict "emptyDir" (dict "sizeLimit" "64Mi")))) -}}
metadata:
  labels:
    {{- include "labwatt.selector" $id | nindent 4 }}
  {{- with .checksum }}
  annotations:
    checksum/config: {{ . }}
  {{- end }}
spec:
  {{- include "labwatt.podSettings" . | nindent 2 }}
  containers:
    - name: {{ .name }}
      image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $image.pullPolicy }}
      command: [labwatt]
      args: {{ toJson .args }}
      env:
        {{- range $name, $value := mergeOverwrite $env (.env | default dict) .values.env }}
        - {name: {{ $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
        {{- end }}
      {{- with $tracing.envSecret }}
      envFrom: [{secretRef: {name: {{ . | quote }}}}]
      {{- end }}
      ports:
        {{- with .port }}
        - {name: main, containerPort: {{ . }}}
        {{- end }}
        {{- with .httpPort }}
        - {name: http, containerPort: {{ . }}}
        {{- end }}
        - {name: metrics, containerPort: 9470}
      startupProbe:
        httpGet: {path: /livez, port: metrics, scheme: HTTPS}
        periodSeconds: 2
        failureThreshold: 90
      readinessProbe:
        httpGet: {path: /readyz, port: metrics, scheme: HTTPS}
        periodSeconds: 5
        timeoutSeconds: 3
      livenessProbe:
        httpGet: {path: /livez, port: metrics, scheme: HTTPS}
        timeoutSeconds: 5
      {{- $resources := deepCopy .values.resources }}
      {{- with .values.npuResource }}
      {{- $resources = merge $resources (dict "limits" (dict . 1)) }}
      {{- end }}
      resources: {{ toJson $resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        {{- range $volumes }}
        - {name: {{ .name }}, mountPath: {{ .path }}, readOnly: {{ not .writable }}}
        {{- end }}
  volumes:
    {{- range $volumes }}
    {{- if .source }}
    - {{ merge (dict "name" .name) .source | toJson }}
    {{- end }}
    {{- end }}
{{- end }}

{{/* Returns a pod's spec but for its container and volumes, with the value `pod` merged over it. */}}
{{- define "labwatt.podSettings" -}}
{{- $id := list .root .name -}}
{{- $isMeter := eq .name "meter" -}}
{{- $security := dict "runAsNonRoot" (not $isMeter) "runAsUser" ($isMeter | ternary 0 10001) "runAsGroup" 10001 "fsGroup" 10001 "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- with .values.npuGroup }}{{ $_ := set $security "supplementalGroups" (list .) }}{{ end -}}
{{- /* With service links, a Service named labwatt would set LABWATT_PORT. */ -}}
{{- $spec := dict "automountServiceAccountToken" false "enableServiceLinks" false "terminationGracePeriodSeconds" 40 "securityContext" $security -}}
{{- range .root.Values.image.pullSecrets -}}
{{- $_ := set $spec "imagePullSecrets" (append ($spec.imagePullSecrets | default list) (dict "name" .)) -}}
{{- end -}}

{{- $own := deepCopy .values.pod -}}
{{- $neighbours := include "labwatt.neighbours" .root | fromJsonArray -}}
{{- if has .name $neighbours -}}
{{- /* The first of these pods may go to any node, because it matches its own term. */ -}}
{{- $release := omit (include "labwatt.selector" $id | fromYaml) "app.kubernetes.io/component" -}}
{{- $components := dict "key" "app.kubernetes.io/component" "operator" "In" "values" $neighbours -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $release "matchExpressions" (list $components)) -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $terms := append (dig "affinity" "podAffinity" $required list $own) $term -}}
{{- $own = mergeOverwrite $own (dict "affinity" (dict "podAffinity" (dict $required $terms))) -}}
{{- else if .values.replicas -}}
{{- $replicas := dict "matchLabels" (include "labwatt.selector" $id | fromYaml) -}}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" $replicas -}}
{{- $_ := set $spec "topologySpreadConstraints" (list $spread) -}}
{{- end -}}
{{ mergeOverwrite $spec $own | toYaml }}
{{- end }}

{{/* Renders a gateway or a backend with its autoscaler and disruption budget, from the dict of labwatt.pod. */}}
{{- define "labwatt.deployment" -}}
{{- $id := list .root .name -}}
{{- $isOnOneNode := has .name (include "labwatt.neighbours" .root | fromJsonArray) -}}
{{- $least := .values.replicas.min | default ($isOnOneNode | ternary 1 2) -}}
{{- $scaling := .root.Values.autoscaling -}}
{{- $env := merge (dict "LABWATT_DRAIN_SECONDS" 10) (.env | default dict) -}}
{{- /* A service that is given a meter of its own does not ask the node's. */ -}}
{{- if and .root.Values.meter.enabled (not (hasKey .values.env "LABWATT_METER")) -}}
{{- $meter := include "labwatt.host" (list .root "meter") -}}
{{- $env = merge $env (dict "LABWATT_METER_ADDRESS" (print $meter ":9470") "LABWATT_METER_TLS" "/etc/labwatt/tls") -}}
{{- end -}}
{{- $models := dict "name" "models" "path" "/models" "source" (include "labwatt.volume" (list .root "models") | fromYaml) -}}
{{- $volumes := append (.volumes | default list) $models -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "labwatt.metadata" $id | nindent 2 }}
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ $least }}
  {{- end }}
  strategy:
    {{- /* A new pod cannot start while the old one holds the node's only NPU. */}}
    rollingUpdate: {maxUnavailable: {{ .values.npuResource | empty | ternary 0 1 }}}
  selector:
    matchLabels:
      {{- include "labwatt.selector" $id | nindent 6 }}
  template:
    {{- include "labwatt.pod" (merge (dict "env" $env "volumes" $volumes "port" 50051) (pick . "root" "name" "values" "args" "httpPort")) | nindent 4 }}
{{- /* Pods that share a node can only leave it together, so a budget would block a drain for ever. */}}
{{- if not $isOnOneNode }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "labwatt.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "labwatt.selector" $id | nindent 6 }}
{{- end }}
{{- if $scaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "labwatt.metadata" $id | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "labwatt.name" $id }}}
  minReplicas: {{ $least }}
  maxReplicas: {{ .values.replicas.max }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $scaling.cpuPercent }}}}
{{- end }}
{{- end }}
