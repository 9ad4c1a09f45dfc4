{{- if .Values.tls.generate }}
{{- $tls := .Values.tls }}
{{- /* An upgrade keeps the authority, so certificates that callers already hold stay valid. */}}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace (include "labwatt.name" (list $ "ca"))).data }}
{{- $authority := "" }}
{{- if $stored }}
{{- $authority = buildCustomCert (get $stored "tls.crt") (get $stored "tls.key") }}
{{- else }}
{{- $authority = genCAWithKey "labwatt" 3650 (genPrivateKey "ecdsa") }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "labwatt.metadata" (list $ "ca") | nindent 2 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ $authority.Cert | b64enc }}
  tls.key: {{ $authority.Key | b64enc }}

{{- range $party, $own := $tls.secrets }}
{{- if and (not $own) (or (ne $party "meter") $.Values.meter.enabled) }}
{{- $id := list $ $party }}
{{- $names := list }}
{{- if not (has $party (list "client" "prometheus")) }}
{{- $names = append $tls.extraNames "localhost" }}
{{- range eq $party "backend" | ternary (keys $.Values.backends | sortAlpha) (list $party) }}
{{- $names = concat $names (list (include "labwatt.name" (list $ .)) (include "labwatt.host" (list $ .))) }}
{{- end }}
{{- end }}
{{- $addresses := $names | empty | ternary list (append $tls.extraAddresses "127.0.0.1") }}
{{- $issued := genSignedCertWithKey $party $addresses $names (int $tls.days) $authority (genPrivateKey "ecdsa") }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "labwatt.tlsSecret" $id }}
  namespace: {{ include "labwatt.namespace" $id | quote }}
  labels:
    {{- include "labwatt.selector" $id | nindent 4 }}
type: kubernetes.io/tls
data:
  ca.crt: {{ $authority.Cert | b64enc }}
  tls.crt: {{ $issued.Cert | b64enc }}
  tls.key: {{ $issued.Key | b64enc }}
{{- end }}
{{- end }}
{{- end }}
