{{- if .Values.meter.enabled -}}
{{- $id := list $ "meter" -}}
{{- if not (hasKey .Values.meter "sysfsPaths") -}}
{{- fail "--reuse-values leaves out the chart's new values: upgrade with --reset-then-reuse-values." -}}
{{- end -}}
{{- /* The mounts share one prefix, because the entries of /sys/class are relative links into /sys/devices. */ -}}
{{- $volumes := list -}}
{{- range $index, $path := .Values.meter.sysfsPaths -}}
{{- $source := dict "hostPath" (dict "path" $path "type" "Directory") -}}
{{- $volumes = append $volumes (dict "name" (printf "sysfs-%d" $index) "path" (print "/host" $path) "source" $source) -}}
{{- end -}}
{{- $env := dict "LABWATT_POWERCAP_ROOT" "/host/sys/class/powercap" "LABWATT_HWMON_ROOT" "/host/sys/class/hwmon" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "labwatt.metadata" $id | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "labwatt.selector" $id | nindent 6 }}
  template:
    {{- include "labwatt.pod" (dict "root" $ "name" "meter" "values" .Values.meter "args" (list "meter") "env" $env "volumes" $volumes) | nindent 4 }}
{{- end }}
