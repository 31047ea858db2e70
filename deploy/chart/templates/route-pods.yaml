{{- if eq (include "evenkeel.routing" .) "policy" -}}
{{- $apiVersion := printf "admissionregistration.k8s.io/%s" (include "evenkeel.mutatingPolicyVersion" .) -}}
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
    {{- include "evenkeel.routedSelectors" . | nindent 4 }}
  # The replicas note on their Service which host and CA the pods must use.
  paramKind: { apiVersion: v1, kind: Service }
  matchConditions:
    {{- if include "evenkeel.issuesCertificate" . }}
    - name: certificate-is-issued
      expression: params.metadata.?annotations[?'evenkeel.io/route-host'].hasValue()
    {{- end }}
    # Windows completes no name that has a dot in it.
    - name: reaches-the-host
      expression: >-
        !params.metadata.?annotations[?'evenkeel.io/route-host'].orValue('.svc').endsWith('.svc') ||
        (object.spec.dnsPolicy == 'ClusterFirstWithHostNet' ||
        object.spec.dnsPolicy == 'ClusterFirst' && !object.spec.?hostNetwork.orValue(false)) &&
        object.spec.?os.name.orValue('') != 'windows' &&
        object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') != 'windows'
  variables:
    - name: host
      expression: params.metadata.?annotations[?'evenkeel.io/route-host'].orValue('{{ include "evenkeel.host" . }}')
    - name: caConfigMap
      {{- with .Values.podRouting.caConfigMap }}
      expression: {{ squote . | quote }}
      {{- else }}
      expression: params.metadata.?annotations[?'evenkeel.io/route-ca-configmap'].orValue('')
      {{- end }}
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
            value: {'name': 'KUBERNETES_SERVICE_HOST', 'value': string(variables.host)}})
    {{- end }}
    # The ca.crt beside the service account's token.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?volumes.orValue([]).transformList(i, volume,
            volume.?projected.sources.orValue([]).transformList(j, source,
              source.?configMap.name.orValue('') == 'kube-root-ca.crt',
              '/spec/volumes/' + string(i) + '/projected/sources/' + string(j) + '/configMap/name'))
          .map(paths, size(paths) > 0 && variables.caConfigMap != '',
            JSONPatch{op: 'replace', path: paths[0], value: variables.caConfigMap})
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
  paramRef:
    namespace: {{ quote .Release.Namespace }}
    name: {{ include "evenkeel.name" . }}
    parameterNotFoundAction: Allow
{{- end }}
