{{- range $name, $values := include "labwatt.components" . | fromYaml }}
{{- $id := list $ $name }}
{{- $isMeter := eq $name "meter" }}
{{- /* A backend's Service is headless, so that the gateway finds every replica and calls them in turn. */}}
{{- $service := $values.service | default (dict "type" ($isMeter | ternary "ClusterIP" "Headless")) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "labwatt.metadata" $id | nindent 2 }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- if eq $service.type "Headless" }}
  clusterIP: None
  {{- else }}
  type: {{ $service.type }}
  {{- end }}
  {{- if $isMeter }}
  # Each pod asks its own node's meter.
  internalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "labwatt.selector" $id | nindent 4 }}
  ports:
    {{- if eq $name "bridge" }}
    - {name: mllp, port: 2575, targetPort: main}
    {{- else if not $isMeter }}
    - {name: grpc, port: 50051, targetPort: main}
    {{- end }}
    {{- with $values.httpPort }}
    - {name: https, port: {{ . }}, targetPort: http, appProtocol: https}
    {{- end }}
    - {name: metrics, port: 9470, targetPort: metrics}
{{- end }}
