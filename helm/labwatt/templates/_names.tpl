{{/* Unless it says otherwise, a template takes (list $ COMPONENT). */}}

{{- define "labwatt.name" -}}
{{- $release := (first .).Release.Name -}}
{{- $stem := contains "labwatt" $release | ternary $release (printf "%s-labwatt" $release) -}}
{{ $stem | trunc 40 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "labwatt.namespace" -}}
{{- $root := first . -}}
{{ eq (last .) "meter" | ternary $root.Values.meter.namespace "" | default $root.Release.Namespace }}
{{- end }}

{{- define "labwatt.host" -}}
{{ include "labwatt.name" . }}.{{ include "labwatt.namespace" . }}.svc
{{- end }}

{{- define "labwatt.selector" -}}
app.kubernetes.io/name: labwatt
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The output ends inside the labels, so that the caller can add more. */}}
{{- define "labwatt.metadata" -}}
name: {{ include "labwatt.name" . }}
namespace: {{ include "labwatt.namespace" . | quote }}
labels:
  {{- include "labwatt.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* The backends share one certificate. */}}
{{- define "labwatt.party" -}}
{{ hasKey (first .).Values.backends (last .) | ternary "backend" (last .) }}
{{- end }}

{{- define "labwatt.tlsSecret" -}}
{{- $root := first . -}}
{{- $party := include "labwatt.party" . -}}
{{- $own := get $root.Values.tls.secrets $party -}}
{{- if not (or $own $root.Values.tls.generate) -}}
{{- fail (printf "Set tls.secrets.%s, or tls.generate." $party) -}}
{{- end -}}
{{ $own | default (printf "%s-tls" (include "labwatt.name" (list $root $party))) }}
{{- end }}

{{/* Takes $, and returns the values of each enabled component by name, as YAML. */}}
{{- define "labwatt.components" -}}
{{- $enabled := dict "gateway" .Values.gateway -}}
{{- range $name, $values := merge (pick .Values "bridge" "meter") .Values.backends -}}
{{- if $values.enabled }}{{ $_ := set $enabled $name $values }}{{ end -}}
{{- end -}}
{{ toYaml $enabled }}
{{- end }}
