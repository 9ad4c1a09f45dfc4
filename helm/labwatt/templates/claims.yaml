{{- range $name, $values := pick .Values "models" "audit" }}
{{- if not $values.volume }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "labwatt.metadata" (list $ $name) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: {{ include "labwatt.accessModes" (list $ $name) }}
  {{- with $values.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources: {requests: {storage: {{ $values.size }}}}
{{- end }}
{{- end }}
