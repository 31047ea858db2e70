# Rendered from deploy/chart by deploy/render.ts; change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: evenkeel
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: evenkeel
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: evenkeel
      app.kubernetes.io/instance: "evenkeel"
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8443 }]
    - ports: [{ port: 9090 }]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: evenkeel
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: evenkeel
      app.kubernetes.io/instance: "evenkeel"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: evenkeel
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: evenkeel-policy
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
data:
  policy.yaml: |
    version: 1
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: evenkeel-install
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
rules:
  # That role owns the copies of the CA, so they go when it does.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [evenkeel]
    verbs: [get]
---
# For `evenkeel top`, `explain` and the list of brakes. It shows every tenant and its users.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: evenkeel-viewer
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
rules:
  - { nonResourceURLs: [/evenkeel/v1/*], verbs: [get] }
---
# The same, and to set and lift brakes, which can block any caller.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: evenkeel-operator
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
rules:
  - { nonResourceURLs: [/evenkeel/v1/*], verbs: [get, post, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: evenkeel
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
rules:
  # Whether a caller may use /evenkeel/v1/.
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
  - { apiGroups: [''], resources: [namespaces], verbs: [list, watch] }
  # The request by which it times the API server.
  - { apiGroups: [''], resources: [namespaces], resourceNames: [default], verbs: [get] }
  # Who is in the API server, to see direct traffic.
  - { nonResourceURLs: [/debug/api_priority_and_fairness/dump_requests], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: evenkeel-install
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: evenkeel-install
subjects:
  - kind: ServiceAccount
    name: evenkeel
    namespace: "evenkeel"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: evenkeel
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: evenkeel
subjects:
  - kind: ServiceAccount
    name: evenkeel
    namespace: "evenkeel"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel-install
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
rules:
  - apiGroups: ['']
    resources: [services]
    resourceNames: [evenkeel]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [evenkeel-tls]
    verbs: [list, watch, create, patch]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [evenkeel-root-ca.crt]
    verbs: [list, watch, create, patch]
---
# So that `evenkeel kubeconfig` finds the CA for anyone.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel-ca-reader
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
rules:
  - { apiGroups: [''], resources: [configmaps], resourceNames: [evenkeel-root-ca.crt], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: ["evenkeel-policy"]
    verbs: [list, watch]
  - { apiGroups: [''], resources: [events], verbs: [create] }
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel-endpoints
  namespace: "default"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
rules:
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel-install
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: evenkeel-install
subjects:
  - kind: ServiceAccount
    name: evenkeel
    namespace: "evenkeel"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel-ca-reader
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: evenkeel-ca-reader }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:authenticated' }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: evenkeel
subjects:
  - kind: ServiceAccount
    name: evenkeel
    namespace: "evenkeel"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel-endpoints
  namespace: "default"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: evenkeel-endpoints
subjects:
  - kind: ServiceAccount
    name: evenkeel
    namespace: "evenkeel"
---
apiVersion: v1
kind: Service
metadata:
  name: evenkeel
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
spec:
  type: ClusterIP
  ports:
    - { name: https, port: 443, targetPort: https }
  selector:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
---
# Apart from the other Service, so that no load balancer publishes the metrics.
apiVersion: v1
kind: Service
metadata:
  name: evenkeel-metrics
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - { name: metrics, port: 9090, targetPort: metrics }
  selector:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: evenkeel
  namespace: "evenkeel"
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
spec:
  replicas: 3
  # A replica with a bad policy never gets ready, and must not replace one that works.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: evenkeel
      app.kubernetes.io/instance: "evenkeel"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: evenkeel
        app.kubernetes.io/name: evenkeel
    spec:
      serviceAccountName: evenkeel
      # The shutdown delay, 20 s to drain, and room to spare.
      terminationGracePeriodSeconds: 40
      containers:
        - name: evenkeel
          image: "evenkeel:0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 500m
              memory: 512Mi
          args:
            - serve
            - --listen=:8443
            - --admin-listen=:9090
            - --tls-secret-name=evenkeel-tls
            - --service=evenkeel/evenkeel
            - --policy-configmap=evenkeel/evenkeel-policy
            - --replica-group=evenkeel/evenkeel
            # Serves on until every node has dropped this pod from the Service.
            - --shutdown-delay-duration=5s
            - --history-dir=/var/lib/evenkeel/history
            - --log-level=info
            - --upstream-endpoints
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          ports:
            - { name: https, containerPort: 8443 }
            - { name: metrics, containerPort: 9090 }
          # Both are patient: to drop a busy replica is to move its load onto the others.
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - { name: history, mountPath: /var/lib/evenkeel/history }
      volumes:
        # Twice what the proxy keeps, as the kubelet evicts a pod that passes the limit.
        - name: history
          emptyDir: { sizeLimit: 512Mi }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: evenkeel
              app.kubernetes.io/instance: "evenkeel"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: evenkeel
              app.kubernetes.io/instance: "evenkeel"
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
---
# Access reviews, Leases and probes must not wait behind the service accounts that they hold in check.
# No caller's request lands here: the API server classifies it as the caller's, impersonated or not.
#
# Some clusters refuse a FlowSchema until its level exists. Helm sorts kinds by name, but keeps a List in order.
apiVersion: v1
kind: List
items:
  - apiVersion: flowcontrol.apiserver.k8s.io/v1
    kind: PriorityLevelConfiguration
    metadata:
      name: evenkeel
      labels:
        app.kubernetes.io/name: evenkeel
        app.kubernetes.io/instance: "evenkeel"
    spec:
      type: Limited
      limited:
        nominalConcurrencyShares: 4
        lendablePercent: 0
        limitResponse:
          type: Queue
          queuing: { queues: 16, handSize: 4, queueLengthLimit: 100 }
  - apiVersion: flowcontrol.apiserver.k8s.io/v1
    kind: FlowSchema
    metadata:
      name: evenkeel
      labels:
        app.kubernetes.io/name: evenkeel
        app.kubernetes.io/instance: "evenkeel"
    spec:
      matchingPrecedence: 850
      priorityLevelConfiguration: { name: evenkeel }
      rules:
        - subjects:
            - kind: ServiceAccount
              serviceAccount: { namespace: "evenkeel", name: evenkeel }
          resourceRules:
            - { verbs: ['*'], apiGroups: ['*'], resources: ['*'], clusterScope: true, namespaces: ['*'] }
          nonResourceRules:
            - { verbs: ['*'], nonResourceURLs: ['*'] }
