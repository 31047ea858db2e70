{{- $service := .Values.service -}}
apiVersion: v1
kind: Service
{{ include "evenkeel.metadata" (list . "" .Release.Namespace) }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy }}
  {{- end }}
  {{- with $service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  ports:
    - { name: https, port: {{ $service.port }}, targetPort: https }
  selector:
    {{- include "evenkeel.labels" . | nindent 4 }}
---
# Apart from the other Service, so that no load balancer publishes the metrics.
apiVersion: v1
kind: Service
{{ include "evenkeel.metadata" (list . "-metrics" .Release.Namespace) }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - { name: metrics, port: 9090, targetPort: metrics }
  selector:
    {{- include "evenkeel.labels" . | nindent 4 }}
