{{- if not .Values.policyConfigMap -}}
apiVersion: v1
kind: ConfigMap
{{ include "evenkeel.metadata" (list . "-policy" .Release.Namespace) }}
data:
  {{- /* Quoted where a block would lose or change the text's ending. */}}
  {{- $text := include "evenkeel.policy" . }}
  {{- if regexMatch "^[!-~][\\n -~]*[!-~]\\n$" $text }}
  policy.yaml: |
    {{- trimSuffix "\n" $text | nindent 4 }}
  {{- else }}
  policy.yaml: {{ quote $text }}
  {{- end }}
{{- end }}
