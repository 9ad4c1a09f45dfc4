{{- if .Values.monitoring.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "labwatt.metadata" (list $ "dashboards") | nindent 2 }}
    {{- with .Values.monitoring.dashboardLabels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}

{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1" }}
{{- $secret := include "labwatt.tlsSecret" (list $ "prometheus") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "labwatt.metadata" (list $ "rules") | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/rules.yaml" | nindent 2 }}

{{- range $name, $_ := include "labwatt.components" . | fromYaml }}
{{- $id := list $ $name }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- /* Even the meter's goes in the release's namespace, because Prometheus's Secret is there. */}}
  {{- include "labwatt.metadata" (list $ (print $name "-metrics")) | nindent 2 }}
    {{- with $.Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  namespaceSelector: {matchNames: [{{ include "labwatt.namespace" $id | quote }}]}
  selector:
    matchLabels:
      {{- include "labwatt.selector" $id | nindent 6 }}
  endpoints:
    - port: metrics
      scheme: https
      # labwatt's own `service` label wins over the operator's.
      honorLabels: true
      relabelings:
        - {targetLabel: job, replacement: labwatt}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
      tlsConfig:
        serverName: {{ include "labwatt.host" $id }}
        ca: {secret: {name: {{ $secret }}, key: ca.crt}}
        cert: {secret: {name: {{ $secret }}, key: tls.crt}}
        keySecret: {name: {{ $secret }}, key: tls.key}
{{- end }}
{{- end }}
{{- end }}
