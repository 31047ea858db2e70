{{- if .Values.flowControl.enabled -}}
{{- $name := include "evenkeel.name" . -}}
# Access reviews, Leases and probes must not wait behind the service accounts that they hold in check.
# No caller's request lands here: the API server classifies it as the caller's, impersonated or not.
#
# Some clusters refuse a FlowSchema until its level exists. Helm sorts kinds by name, but keeps a List in order.
apiVersion: v1
kind: List
items:
  - apiVersion: flowcontrol.apiserver.k8s.io/v1
    kind: PriorityLevelConfiguration
    {{- include "evenkeel.metadata" (list . "" "") | nindent 4 }}
    spec:
      type: Limited
      limited:
        nominalConcurrencyShares: {{ .Values.flowControl.shares }}
        lendablePercent: 0
        limitResponse:
          type: Queue
          queuing: { queues: 16, handSize: 4, queueLengthLimit: 100 }
  - apiVersion: flowcontrol.apiserver.k8s.io/v1
    kind: FlowSchema
    {{- include "evenkeel.metadata" (list . "" "") | nindent 4 }}
    spec:
      matchingPrecedence: 850
      priorityLevelConfiguration: { name: {{ $name }} }
      rules:
        - subjects:
            - kind: ServiceAccount
              serviceAccount: { namespace: {{ quote .Release.Namespace }}, name: {{ $name }} }
          resourceRules:
            - { verbs: ['*'], apiGroups: ['*'], resources: ['*'], clusterScope: true, namespaces: ['*'] }
          nonResourceRules:
            - { verbs: ['*'], nonResourceURLs: ['*'] }
{{- end }}
