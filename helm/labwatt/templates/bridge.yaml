{{- if .Values.bridge.enabled -}}
{{- $id := list $ "bridge" -}}
{{- $tls := "/etc/labwatt/tls" -}}
{{- $gateway := printf "dns:///%s:50051" (include "labwatt.host" (list $ "gateway")) -}}
{{- $env := dict "LABWATT_QUEUE" "/queue" "LABWATT_SERVER" $gateway "LABWATT_SERVER_CA" (print $tls "/ca.crt") "LABWATT_CLIENT_CERT" (print $tls "/tls.crt") "LABWATT_CLIENT_KEY" (print $tls "/tls.key") -}}
{{- $volumes := list (dict "name" "queue" "path" "/queue" "writable" true) -}}
{{- with .Values.bridge.lisSecret -}}
{{- $volumes = append $volumes (dict "name" "lis" "path" "/etc/labwatt/lis" "source" (dict "secret" (dict "secretName" . "defaultMode" 288))) -}}
{{- end -}}
{{- /* A new checksum restarts the pod. The gateway needs none, since it follows its files. */ -}}
{{- $checksum := print .Values.bridge.config (.Values.mapping | default "") | sha256sum -}}
{{- if .Values.bridge.reloadByHand }}{{ $checksum = "" }}{{ end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "labwatt.metadata" $id | nindent 2 }}
spec:
  # There is one replica, because a single queue is what keeps each accession's answers in order.
  replicas: 1
  serviceName: {{ include "labwatt.name" $id }}
  selector:
    matchLabels:
      {{- include "labwatt.selector" $id | nindent 6 }}
  template:
    {{- include "labwatt.pod" (dict "root" $ "name" "bridge" "values" .Values.bridge "args" (list "bridge" "/etc/labwatt/config/bridge.toml") "env" $env "volumes" $volumes "port" 2575 "checksum" $checksum) | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: queue}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.bridge.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.bridge.size }}}}
{{- end }}
