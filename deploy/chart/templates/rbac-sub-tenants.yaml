{{- /* The proxy may read the ConfigMaps that the policy names under tenantsFrom, and no others. */}}
{{- $policy := include "evenkeel.policyKeys" . | fromJson }}
{{- $references := .Values.tenantsFrom | default list }}
{{- range $tenant := ternary $policy.tenants list (kindIs "slice" $policy.tenants) }}
{{- if and (kindIs "map" $tenant) $tenant.tenantsFrom }}
{{- $references = append $references (toString $tenant.tenantsFrom) }}
{{- end }}
{{- end }}
{{- $namesByNamespace := dict }}
{{- range $references }}
{{- $parts := trim . | splitList "/" }}
{{- if or (ne (len $parts) 2) (has "" $parts) }}
{{- fail (printf "policy: tenantsFrom takes NAMESPACE/NAME, not %q" .) }}
{{- end }}
{{- $earlier := get $namesByNamespace (first $parts) | default list }}
{{- $_ := set $namesByNamespace (first $parts) (append $earlier (last $parts)) }}
{{- end }}
{{- range $namespace, $names := $namesByNamespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "evenkeel.metadata" (list $ "-sub-tenants" $namespace) }}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: {{ uniq $names | toJson }}
    verbs: [list, watch]
  - { apiGroups: [''], resources: [events], verbs: [create] }
---
{{ include "evenkeel.binding" (list $ "-sub-tenants" $namespace) }}
{{- end }}
