{{- define "labwatt.peer" -}}
namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ include "labwatt.namespace" . | quote }}}}
podSelector:
  matchLabels:
    {{- include "labwatt.selector" . | nindent 4 }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $components := include "labwatt.components" . | fromYaml }}
{{- /* This lists who calls whom. No other traffic is allowed within the release. */}}
{{- $calls := dict "gateway" (list "trees" "neural" "vision" "meter") "trees" (list "meter") "neural" (list "meter") "vision" (list "meter") "bridge" (list "gateway") "meter" list }}
{{- $ports := dict "meter" 9470 "bridge" 2575 }}
{{- range $name, $values := $components }}
{{- $from := $values.from | default list }}
{{- range $caller, $_ := $components }}
{{- if has $name (get $calls $caller) }}
{{- $from = append $from (include "labwatt.peer" (list $ $caller) | fromYaml) }}
{{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "labwatt.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "labwatt.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with $from }}
    - from: {{ toJson . }}
      ports:
        - port: {{ get $ports $name | default 50051 }}
        {{- with $values.httpPort }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- with $.Values.monitoring.from }}
    - from: {{ toJson . }}
      ports: [{port: 9470}]
    {{- end }}
  egress:
    {{- if get $calls $name }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- end }}
    {{- range $callee := get $calls $name }}
    {{- if hasKey $components $callee }}
    - to: [{{ include "labwatt.peer" (list $ $callee) | fromYaml | toJson }}]
      ports: [{port: {{ get $ports $callee | default 50051 }}}]
    {{- end }}
    {{- end }}
    {{- $egress := $values.egress | default list }}
    {{- if and (ne $name "meter") ($.Values.tracing).endpoint }}
    {{- $egress = concat $egress ($.Values.tracing.egress | default list) }}
    {{- end }}
    {{- range $egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
