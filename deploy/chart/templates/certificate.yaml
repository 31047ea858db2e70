{{- with .Values.tls.certManager }}
{{- if .enabled -}}
{{- $host := include "evenkeel.host" $ -}}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "evenkeel.metadata" (list $ "" $.Release.Namespace) }}
spec:
  secretName: {{ include "evenkeel.tlsSecret" $ | quote }}
  issuerRef: {{ toJson .issuerRef }}
  dnsNames: {{ concat (list $host (printf "%s.cluster.local" $host)) .dnsNames | uniq | toJson }}
  {{- with .ipAddresses }}
  ipAddresses: {{ toJson . }}
  {{- end }}
  usages: [digital signature, server auth]
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
{{- end }}
{{- end }}
