{{- $policy := include "evenkeel.policyKeys" . | fromJson }}
{{- if or (.Values.confinement | default dict).enabled (eq (toString $policy.directTraffic | lower) "confine") }}
{{- $name := printf "%s-confined" (include "evenkeel.name" .) }}
# The right to confine direct traffic. This role also owns the objects, so they go when it does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evenkeel.metadata" (list . "-confined" "") }}
rules:
  - apiGroups: [flowcontrol.apiserver.k8s.io]
    resources: [flowschemas]
    resourceNames: [{{ $name }}, {{ $name }}-leases]
    verbs: [get, create, patch, delete]
  - apiGroups: [flowcontrol.apiserver.k8s.io]
    resources: [prioritylevelconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $name }}]
    verbs: [get]
---
{{ include "evenkeel.binding" (list . "-confined" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "evenkeel.metadata" (list . "-confined" "default") }}
rules:
  - { apiGroups: [''], resources: [events], verbs: [create] }
---
{{ include "evenkeel.binding" (list . "-confined" "default") }}
{{- if include "evenkeel.hasAdmissionPolicies" . }}
---
# RBAC says which objects the proxy may write, and this what it may write in them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "evenkeel.metadata" (list . "-confined" "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [flowcontrol.apiserver.k8s.io]
        apiVersions: [v1]
        resources: [flowschemas, prioritylevelconfigurations]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: by-the-proxy
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "evenkeel.name" . }}'
  variables:
    - { name: spec, expression: dyn(object).spec }
  validations:
    - expression: >-
        request.resource.resource != 'flowschemas' ||
        variables.spec.matchingPrecedence > 900 &&
        (variables.spec.priorityLevelConfiguration.name == '{{ $name }}' ||
        variables.spec.priorityLevelConfiguration.name == 'workload-low' &&
        variables.spec.rules.all(rule, !has(rule.nonResourceRules) &&
        rule.resourceRules.all(each, each.resources == ['leases'])))
      message: Evenkeel may match only after APF's system schemas, and send only Leases to another level than its own
    - expression: >-
        request.resource.resource == 'flowschemas' ||
        variables.spec.type == 'Limited' && variables.spec.limited.nominalConcurrencyShares == 1 &&
        variables.spec.limited.lendablePercent == 0 && variables.spec.limited.limitResponse.type == 'Queue'
      message: Evenkeel's level must be a queue with one share
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "evenkeel.metadata" (list . "-confined" "") }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
