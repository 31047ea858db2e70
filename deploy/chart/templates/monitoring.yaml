{{- define "evenkeel.monitoringMetadata" -}}
{{- $root := index . 0 -}}
{{ include "evenkeel.metadata" (list $root (index . 1) $root.Release.Namespace) }}
    {{- with merge (deepCopy $root.Values.monitoring.labels) (index . 2) }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "evenkeel.monitoringMetadata" (list . "" dict) }}
spec:
  selector:
    matchLabels:
      {{- include "evenkeel.labels" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - { port: metrics, interval: 15s }
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "evenkeel.monitoringMetadata" (list . "" dict) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "evenkeel.monitoringMetadata" (list . "-dashboard" (dict "grafana_dashboard" "1")) }}
data:
  evenkeel.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
