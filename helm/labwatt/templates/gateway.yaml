{{- $tls := "/etc/labwatt/tls" -}}
{{- $env := dict "LABWATT_AUDIT_DIR" "/audit" "LABWATT_BACKEND_CA" (print $tls "/ca.crt") "LABWATT_BACKEND_CERT" (print $tls "/tls.crt") "LABWATT_BACKEND_KEY" (print $tls "/tls.key") -}}
{{- range $name, $backend := .Values.backends -}}
{{- if $backend.enabled -}}
{{- $_ := set $env (print "LABWATT_" (upper $name)) (printf "dns:///%s:50051" (include "labwatt.host" (list $ $name))) -}}
{{- end -}}
{{- end -}}
{{- with .Values.audit.retentionDays }}{{ $_ := set $env "LABWATT_AUDIT_RETENTION_DAYS" . }}{{ end -}}
{{- with .Values.gateway.powerBudget }}{{ $_ := set $env "LABWATT_POWER_BUDGET" . }}{{ end -}}
{{- with .Values.gateway.shadowMemoryMb }}{{ $_ := set $env "LABWATT_SHADOW_MEMORY_MB" . }}{{ end -}}
{{- with .Values.gateway.httpPort -}}
{{- $_ := set $env "LABWATT_HTTP_PORT" . -}}
{{- if $.Values.mapping }}{{ $_ := set $env "LABWATT_MAPPING" "/etc/labwatt/config/mapping.toml" }}{{ end -}}
{{- end -}}

{{- $volumes := list (dict "name" "audit" "path" "/audit" "writable" true "source" (include "labwatt.volume" (list $ "audit") | fromYaml)) -}}
{{- with .Values.audit.keySecret -}}
{{- $volumes = append $volumes (dict "name" "audit-key" "path" "/etc/labwatt/audit" "source" (dict "secret" (dict "secretName" . "defaultMode" 288))) -}}
{{- $_ := set $env "LABWATT_AUDIT_KEY_FILE" "/etc/labwatt/audit/key" -}}
{{- end -}}

{{ include "labwatt.deployment" (dict "root" $ "name" "gateway" "values" .Values.gateway "args" (list "gateway" "/models") "env" $env "volumes" $volumes "httpPort" .Values.gateway.httpPort) }}
