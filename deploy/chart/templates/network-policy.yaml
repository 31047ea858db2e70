{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "evenkeel.metadata" (list . "" .Release.Namespace) }}
spec:
  podSelector:
    matchLabels:
      {{- include "evenkeel.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8443 }]
    {{- /* An empty `from` would admit everyone, so the whole rule goes. */}}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{ port: 9090 }]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
