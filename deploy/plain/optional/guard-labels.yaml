# Rendered from deploy/chart by deploy/render.ts; change the chart, not this file.
---
# No such resource exists: only the policy above asks for this right.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: evenkeel-label-editor
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
rules:
  - { apiGroups: [evenkeel.io], resources: [tenantlabels], verbs: [assign] }
---
# Whoever labels a namespace chooses who pays for it, so that takes a right of its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: evenkeel-guard-labels
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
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
        ["tenant","evenkeel.io/route"]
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
        'to set, change or remove it you need the ClusterRole evenkeel-label-editor'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: evenkeel-guard-labels
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
spec:
  policyName: evenkeel-guard-labels
  validationActions: [Deny]
