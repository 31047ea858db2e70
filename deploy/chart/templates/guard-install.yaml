{{- if and (include "evenkeel.hasAdmissionPolicies" .) (or (include "evenkeel.issuesCertificate" .) .Values.podRouting.enabled) -}}
{{- $name := include "evenkeel.name" . -}}
{{- $namespace := .Release.Namespace -}}
# RBAC says which objects the proxy may write, and this where, and what in them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "evenkeel.metadata" (list . "-install" "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [configmaps, secrets, services]
        operations: [CREATE, UPDATE]
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-proxy
      expression: request.userInfo.username == 'system:serviceaccount:{{ $namespace }}:{{ $name }}'
  variables:
    - { name: resource, expression: request.resource.resource }
    - { name: after, expression: dyn(object) }
    - { name: before, expression: dyn(oldObject) }
    - { name: annotationsAfter, expression: 'object.metadata.?annotations.orValue({})' }
    - { name: annotationsBefore, expression: 'oldObject.metadata.?annotations.orValue({})' }
  validations:
    - expression: >-
        variables.resource != 'configmaps' ||
        object.metadata.name == '{{ $name }}-root-ca.crt' &&
        (request.namespace == '{{ $namespace }}' || request.namespace != 'kube-system' &&
        namespaceObject.metadata.?labels[?'evenkeel.io/route'].orValue('') == 'proxy')
      message: Evenkeel may write only its CA's ConfigMap, and only in routed namespaces
    # A Secret of another type could be filled with a service account's token.
    - expression: variables.resource != 'secrets' || variables.after.type == 'kubernetes.io/tls'
      message: Evenkeel may write only a TLS Secret
    - expression: >-
        variables.resource in ['configmaps', 'secrets'] ||
        {{- range list "labels" "ownerReferences" "finalizers" }}
        variables.after.metadata.?{{ . }} == variables.before.metadata.?{{ . }} &&
        {{- end }}
        [variables.annotationsAfter, variables.annotationsBefore].all(annotations, annotations.all(key,
        key.startsWith('evenkeel.io/route-') ||
        variables.annotationsAfter[?key] == variables.annotationsBefore[?key]))
      message: Evenkeel may change no metadata but its own annotations
    - expression: variables.resource != 'services' || variables.after.spec == variables.before.spec
      message: Evenkeel may only annotate its Service
    - expression: >-
        variables.resource != 'mutatingwebhookconfigurations' ||
        size(variables.after.webhooks) == 1 && size(variables.before.webhooks) == 1
        {{- range list "name" "clientConfig.?service" "clientConfig.?url" "rules" "failurePolicy" "matchPolicy" "namespaceSelector" "objectSelector" "matchConditions" "sideEffects" "timeoutSeconds" "admissionReviewVersions" "reinvocationPolicy" }} &&
        variables.after.webhooks[0].?{{ . }} == variables.before.webhooks[0].?{{ . }}
        {{- end }}
      message: Evenkeel may change only the caBundle of its webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "evenkeel.metadata" (list . "-install" "") }}
spec:
  policyName: {{ $name }}-install
  validationActions: [Deny]
{{- end }}
