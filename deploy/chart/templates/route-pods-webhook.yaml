{{- if eq (include "evenkeel.routing" .) "webhook" -}}
{{- $name := include "evenkeel.name" . -}}
# Sends new pods in namespaces labelled evenkeel.io/route=proxy through the proxy.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "evenkeel.metadata" (list . "-route-pods" "") }}
  {{- if not (or (include "evenkeel.injectsCaBundle" .) .Values.podRouting.caBundle) }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: route-pods.evenkeel.io
    # A pod that goes direct is better than a pod that cannot start.
    failurePolicy: Ignore
    timeoutSeconds: 3
    # For containers that another webhook adds later.
    reinvocationPolicy: IfNeeded
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: {{ quote .Release.Namespace }}
        name: {{ $name }}
        port: {{ .Values.service.port }}
        path: /evenkeel/v1/route-pod
      {{- with .Values.podRouting.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE] }
    {{- include "evenkeel.routedSelectors" . | nindent 4 }}
{{- end }}
