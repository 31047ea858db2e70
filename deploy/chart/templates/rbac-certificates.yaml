{{- with .Values.clientCertificates }}
{{- if .enabled -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evenkeel.metadata" (list $ "-certificates" "") }}
rules:
  - apiGroups: ['']
    verbs: [impersonate]
    {{- if .users }}
    resources: [users]
    resourceNames: {{ toJson .users }}
    {{- else }}
    resources: [users, serviceaccounts]
    {{- end }}
  - apiGroups: ['']
    verbs: [impersonate]
    resources: [groups]
    {{- with .groups }}
    resourceNames: {{ append . "system:authenticated" | uniq | toJson }}
    {{- end }}
  # uids, and userextras with any key
  - { apiGroups: [authentication.k8s.io], resources: ['*'], verbs: [impersonate] }
---
{{ include "evenkeel.binding" (list $ "-certificates" "") }}
{{- end }}
{{- end }}
