{{- /* The rights by which the replicas keep their certificate, and what routes pods, current. */}}
{{- $name := include "evenkeel.name" . }}
{{- $namespace := .Release.Namespace }}
{{- $issues := include "evenkeel.issuesCertificate" . }}
{{- $routing := include "evenkeel.routing" . }}
{{- $isGuarded := include "evenkeel.hasAdmissionPolicies" . }}
{{- $handsOutCa := and $issues $routing $isGuarded (not .Values.podRouting.caConfigMap) }}
{{- $injects := include "evenkeel.injectsCaBundle" . }}
{{- $caConfigMap := printf "%s-root-ca.crt" $name }}
{{- if or $issues $routing }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "evenkeel.metadata" (list . "-install" $namespace) }}
rules:
  - apiGroups: ['']
    resources: [services]
    resourceNames: [{{ $name }}]
    verbs: [list, watch{{ if eq $routing "policy" }}, patch{{ end }}]
  {{- if $issues }}
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [{{ include "evenkeel.tlsSecret" . }}]
    verbs: [list, watch, create, patch]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [{{ $caConfigMap }}]
    verbs: [list, watch, create, patch]
  {{- end }}
---
{{ include "evenkeel.binding" (list . "-install" $namespace) }}
{{- end }}
{{- if or $issues $injects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evenkeel.metadata" (list . "-install" "") }}
rules:
  {{- if $issues }}
  # That role owns the copies of the CA, so they go when it does.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $name }}]
    verbs: [get]
  {{- end }}
  {{- if $handsOutCa }}
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [{{ $caConfigMap }}]
    verbs: [list, watch, create, patch]
  {{- end }}
  {{- if $injects }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}-route-pods]
    verbs: [list, watch, patch]
  {{- end }}
---
{{ include "evenkeel.binding" (list . "-install" "") }}
{{- end }}
{{- if $issues }}
---
# So that `evenkeel kubeconfig` finds the CA for anyone.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "evenkeel.metadata" (list . "-ca-reader" $namespace) }}
rules:
  - { apiGroups: [''], resources: [configmaps], resourceNames: [{{ $caConfigMap }}], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "evenkeel.metadata" (list . "-ca-reader" $namespace) }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-ca-reader }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:authenticated' }
{{- end }}
