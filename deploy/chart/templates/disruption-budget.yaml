apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "evenkeel.metadata" (list . "" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "evenkeel.labels" . | nindent 6 }}
