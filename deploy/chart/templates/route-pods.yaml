{{- if .Values.podRouting.enabled -}}
{{- $isStable := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
{{- $apiVersion := printf "admissionregistration.k8s.io/%s" (ternary "v1" "v1beta1" $isStable) -}}
# Sends new pods in namespaces labelled evenkeel.io/route=proxy through the proxy.
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
{{ include "evenkeel.metadata" (list . "-route-pods" "") }}
spec:
  # A pod that goes direct is better than a pod that cannot start.
  failurePolicy: Ignore
  # For containers that a webhook adds later.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE] }
    # The proxy needs these to start, so they must never need the proxy, whatever their labels.
    namespaceSelector:
      matchExpressions:
        - { key: evenkeel.io/route, operator: In, values: [proxy] }
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}
    objectSelector:
      matchExpressions:
        - { key: app.kubernetes.io/name, operator: NotIn, values: [evenkeel] }
        - { key: evenkeel.io/route, operator: NotIn, values: [direct] }
  matchConditions:
    - name: resolves-service-names
      expression: >-
        object.spec.dnsPolicy == 'ClusterFirstWithHostNet' ||
        object.spec.dnsPolicy == 'ClusterFirst' && !object.spec.?hostNetwork.orValue(false)
    # Windows completes no name that has a dot in it.
    - name: not-windows
      expression: >-
        object.spec.?os.name.orValue('') != 'windows' &&
        object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') != 'windows'
  variables:
    {{- range list "initContainers" "containers" }}
    # The indexes of those that choose no server of their own.
    - name: {{ . }}
      expression: >-
        object.spec.?{{ . }}.orValue([]).transformList(i, container,
          !container.?env.orValue([]).exists(entry,
            entry.name in ['KUBERNETES_SERVICE_HOST', 'KUBERNETES_SERVICE_PORT']),
          i)
    {{- end }}
  mutations:
    {{- range list "initContainers" "containers" }}
    # At the front, so that later variables can refer to them.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.{{ . }}.map(i, !has(object.spec.{{ . }}[i].env), JSONPatch{
            op: 'add', path: '/spec/{{ . }}/' + string(i) + '/env', value: []}) +
          variables.{{ . }}.map(i, JSONPatch{
            op: 'add', path: '/spec/{{ . }}/' + string(i) + '/env/0',
            value: {'name': 'KUBERNETES_SERVICE_PORT', 'value': '{{ $.Values.service.port }}'}}) +
          variables.{{ . }}.map(i, JSONPatch{
            op: 'add', path: '/spec/{{ . }}/' + string(i) + '/env/0',
            value: {'name': 'KUBERNETES_SERVICE_HOST', 'value': '{{ include "evenkeel.host" $ }}'}})
    {{- end }}
    {{- with .Values.podRouting.caConfigMap }}
    # The ca.crt beside the service account's token.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?volumes.orValue([]).transformList(i, volume,
            volume.?projected.sources.orValue([]).transformList(j, source,
              source.?configMap.name.orValue('') == 'kube-root-ca.crt',
              '/spec/volumes/' + string(i) + '/projected/sources/' + string(j) + '/configMap/name'))
          .map(paths, size(paths) > 0, JSONPatch{op: 'replace', path: paths[0], value: '{{ . }}'})
    {{- end }}
    # So that they can be found again before the proxy is removed.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(object.metadata.labels)
            ? [JSONPatch{op: 'add', path: '/metadata/labels/evenkeel.io~1route', value: 'proxy'}]
            : [JSONPatch{op: 'add', path: '/metadata/labels', value: {'evenkeel.io/route': 'proxy'}}]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
{{ include "evenkeel.metadata" (list . "-route-pods" "") }}
spec:
  policyName: {{ include "evenkeel.name" . }}-route-pods
{{- end }}
