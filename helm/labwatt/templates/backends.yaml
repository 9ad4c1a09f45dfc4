{{- range $name, $backend := .Values.backends }}
{{- if $backend.enabled }}
---
{{ include "labwatt.deployment" (dict "root" $ "name" $name "values" $backend "args" (list "backend" $name "/models")) }}
{{- end }}
{{- end }}
