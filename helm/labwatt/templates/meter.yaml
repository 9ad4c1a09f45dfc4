{{- if .Values.meter.enabled -}}
{{- $id := list $ "meter" -}}
{{- /* All of /sys, because the entries of class/powercap are links into devices. */ -}}
{{- $sys := dict "name" "sys" "path" "/host/sys" "source" (dict "hostPath" (dict "path" "/sys" "type" "Directory")) -}}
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
    {{- include "labwatt.pod" (dict "root" $ "name" "meter" "values" .Values.meter "args" (list "meter") "env" $env "volumes" (list $sys)) | nindent 4 }}
{{- end }}
