{{/* These take (list $ CLAIM), where the claim is `models` or `audit`. */}}

{{/* Returns the source of the volume, as YAML. */}}
{{- define "labwatt.volume" -}}
{{- $claim := dict "persistentVolumeClaim" (dict "claimName" (include "labwatt.name" .)) -}}
{{ (get (first .).Values (last .)).volume | default $claim | toYaml }}
{{- end }}

{{/* Returns the access modes, as JSON. A claim that exists keeps its own, which cannot be changed. */}}
{{- define "labwatt.accessModes" -}}
{{- $root := first . -}}
{{- $existing := lookup "v1" "PersistentVolumeClaim" $root.Release.Namespace (include "labwatt.name" .) -}}
{{ (get $root.Values (last .)).accessModes | default ($existing.spec).accessModes | default (list "ReadWriteOnce") | toJson }}
{{- end }}

{{/* Returns "true" if the chart makes the claim and only one node can mount it, or else nothing. */}}
{{- define "labwatt.isOnOneNode" -}}
{{- $modes := include "labwatt.accessModes" . | fromJsonArray -}}
{{- if not (or (get (first .).Values (last .)).volume (has "ReadWriteMany" $modes) (has "ReadOnlyMany" $modes)) }}true{{ end -}}
{{- end }}

{{/*
Takes $, and returns the components whose pods must share a node, as JSON. The component `models` is
deploy/models-pod.yaml.
*/}}
{{- define "labwatt.neighbours" -}}
{{- if include "labwatt.isOnOneNode" (list $ "models") -}}
{{ concat (list "gateway" "models") (keys .Values.backends | sortAlpha) | toJson }}
{{- else if include "labwatt.isOnOneNode" (list $ "audit") -}}
["gateway"]
{{- else -}}
[]
{{- end -}}
{{- end }}
