{{- $name := include "evenkeel.name" . -}}
{{- $namespace := .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
{{ include "evenkeel.metadata" (list . "" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evenkeel.metadata" (list . "" "") }}
rules:
  # Whether a caller may use /evenkeel/v1/.
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
  - { apiGroups: [''], resources: [namespaces], verbs: [list, watch] }
  # The request by which it times the API server.
  - { apiGroups: [''], resources: [namespaces], resourceNames: [default], verbs: [get] }
  # Who is in the API server, to see direct traffic.
  - { nonResourceURLs: [/debug/api_priority_and_fairness/dump_requests], verbs: [get] }
---
{{ include "evenkeel.binding" (list . "" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "evenkeel.metadata" (list . "" $namespace) }}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [{{ include "evenkeel.policyConfigMap" . | quote }}]
    verbs: [list, watch]
  - { apiGroups: [''], resources: [events], verbs: [create] }
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
---
{{ include "evenkeel.binding" (list . "" $namespace) }}
{{- if .Values.upstreamEndpoints }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "evenkeel.metadata" (list . "-endpoints" "default") }}
rules:
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
---
{{ include "evenkeel.binding" (list . "-endpoints" "default") }}
{{- end }}
