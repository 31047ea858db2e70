{{- if .Values.labelGuard.enabled -}}
{{- $name := include "evenkeel.name" . -}}
# Whoever labels a namespace chooses who pays for it, so that takes a right of its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "evenkeel.metadata" (list . "-guard-labels" "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        # A write to either subresource can change labels too.
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [CREATE, UPDATE]
  variables:
    - name: guarded
      expression: >-
        {{ append .Values.labelGuard.labels "evenkeel.io/route" | uniq | toJson }}
    - name: before
      expression: 'oldObject == null ? {} : oldObject.metadata.?labels.orValue({})'
    - name: after
      expression: object.metadata.?labels.orValue({})
    - name: changed
      expression: variables.guarded.filter(key, variables.before[?key] != variables.after[?key])
  validations:
    - expression: >-
        size(variables.changed) == 0 ||
        authorizer.group('evenkeel.io').resource('tenantlabels').check('assign').allowed()
      reason: Forbidden
      messageExpression: >-
        'the label ' + variables.changed[0] + ' decides how Evenkeel treats this namespace; ' +
        'to set, change or remove it you need the ClusterRole {{ $name }}-label-editor'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "evenkeel.metadata" (list . "-guard-labels" "") }}
spec:
  policyName: {{ $name }}-guard-labels
  validationActions: [Deny]
---
# No such resource exists: only the policy above asks for this right.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evenkeel.metadata" (list . "-label-editor" "") }}
rules:
  - { apiGroups: [evenkeel.io], resources: [tenantlabels], verbs: [assign] }
{{- end }}
