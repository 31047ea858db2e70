# Rendered from deploy/chart by deploy/render.ts; change the chart, not this file.
---
# Sends new pods in namespaces labelled evenkeel.io/route=proxy through the proxy.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: evenkeel-route-pods
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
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
          values: ["kube-system","evenkeel"]
    objectSelector:
      matchExpressions:
        - { key: app.kubernetes.io/name, operator: NotIn, values: [evenkeel] }
        - { key: evenkeel.io/route, operator: NotIn, values: [direct] }
  # The replicas note on their Service which host and CA the pods must use.
  paramKind: { apiVersion: v1, kind: Service }
  matchConditions:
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
      expression: params.metadata.?annotations[?'evenkeel.io/route-host'].orValue('evenkeel.evenkeel.svc')
    - name: caConfigMap
      expression: params.metadata.?annotations[?'evenkeel.io/route-ca-configmap'].orValue('')
    # The indexes of those that choose no server of their own.
    - name: initContainers
      expression: >-
        object.spec.?initContainers.orValue([]).transformList(i, container,
          !container.?env.orValue([]).exists(entry,
            entry.name in ['KUBERNETES_SERVICE_HOST', 'KUBERNETES_SERVICE_PORT']),
          i)
    # The indexes of those that choose no server of their own.
    - name: containers
      expression: >-
        object.spec.?containers.orValue([]).transformList(i, container,
          !container.?env.orValue([]).exists(entry,
            entry.name in ['KUBERNETES_SERVICE_HOST', 'KUBERNETES_SERVICE_PORT']),
          i)
  mutations:
    # At the front, so that later variables can refer to them.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.initContainers.map(i, !has(object.spec.initContainers[i].env), JSONPatch{
            op: 'add', path: '/spec/initContainers/' + string(i) + '/env', value: []}) +
          variables.initContainers.map(i, JSONPatch{
            op: 'add', path: '/spec/initContainers/' + string(i) + '/env/0',
            value: {'name': 'KUBERNETES_SERVICE_PORT', 'value': '443'}}) +
          variables.initContainers.map(i, JSONPatch{
            op: 'add', path: '/spec/initContainers/' + string(i) + '/env/0',
            value: {'name': 'KUBERNETES_SERVICE_HOST', 'value': string(variables.host)}})
    # At the front, so that later variables can refer to them.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.containers.map(i, !has(object.spec.containers[i].env), JSONPatch{
            op: 'add', path: '/spec/containers/' + string(i) + '/env', value: []}) +
          variables.containers.map(i, JSONPatch{
            op: 'add', path: '/spec/containers/' + string(i) + '/env/0',
            value: {'name': 'KUBERNETES_SERVICE_PORT', 'value': '443'}}) +
          variables.containers.map(i, JSONPatch{
            op: 'add', path: '/spec/containers/' + string(i) + '/env/0',
            value: {'name': 'KUBERNETES_SERVICE_HOST', 'value': string(variables.host)}})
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
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: evenkeel-route-pods
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
spec:
  policyName: evenkeel-route-pods
  paramRef:
    namespace: "evenkeel"
    name: evenkeel
    parameterNotFoundAction: Allow
