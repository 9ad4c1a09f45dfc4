{{- range $name, $values := include "labwatt.components" . | fromYaml }}
{{- $peers := get (dict "gateway" (list "bridge") "bridge" list "meter" (list "gateway" "backend")) $name }}
{{- $callers := append ($values.callers | default list) (dict "name" "prometheus" "certificate" "prometheus" "tasks" list) }}
{{- range hasKey $.Values.backends $name | ternary (list "gateway") $peers }}
{{- $callers = append $callers (dict "name" . "certificate" .) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "labwatt.metadata" (list $ $name) | nindent 2 }}
data:
  callers.toml: {{ dict "callers" $callers | toToml | quote }}
  {{- if eq $name "bridge" }}
  bridge.toml: {{ required "The bridge needs its file: --set-file bridge.config=FILE." $values.config | quote }}
  {{- end }}
  {{- if and $.Values.mapping (has $name (list "gateway" "bridge")) }}
  mapping.toml: {{ $.Values.mapping | quote }}
  {{- end }}
{{- end }}
