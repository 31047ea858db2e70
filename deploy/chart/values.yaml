# docs/deploying.md explains the choices. An unknown key is an error.

# No image is published: build deploy/Dockerfile, push it, and name it here.
image:
  repository: evenkeel
  tag: '' # the chart's appVersion if empty
  digest: '' # sha256:...; used in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicaCount: 3
# How long a replica that is told to stop still takes new connections. Behind a load balancer,
# raise it to the time that its health check needs to fail.
shutdownDelaySeconds: 5

# The policy, as keys or as text (--set-file policy=FILE). Empty means the built-in one.
# A change applies without a restart.
policy:

tls:
  # A kubernetes.io/tls Secret in the release's namespace; NAME-tls if empty.
  secretName: ''
  # Have cert-manager fill that Secret.
  certManager:
    enabled: false
    issuerRef: {} # such as {kind: ClusterIssuer, name: internal-ca}
    # Besides the Service's own names.
    dnsNames: []
    ipAddresses: []

# Serve callers who have client certificates. The proxy forwards them by impersonation, so this
# makes its service account as strong as cluster-admin unless `users` and `groups` both narrow it.
clientCertificates:
  enabled: false
  # A ConfigMap in the release's namespace whose key ca.crt is the API server's --client-ca-file.
  caConfigMap: ''
  users: [] # empty: any
  groups: [] # empty: any

# A Secret whose key `token` lets top, explain and brake in while the API server is down.
operatorTokenSecret: ''

# Balance over each API server of the `kubernetes` Service. If false, use its cluster IP.
upstreamEndpoints: true
accessLog: false # to standard output
logLevel: info
extraArgs: []

service:
  type: ClusterIP
  port: 443
  annotations: {}
  loadBalancerSourceRanges: []
  # For a NodePort or LoadBalancer. Local keeps the callers' addresses.
  externalTrafficPolicy: Local

# A priority level of API Priority and Fairness for the proxy's own calls.
flowControl:
  enabled: true
  shares: 20

# Grant the right to confine direct traffic. A `policy` with `directTraffic: confine` grants it too.
confinement:
  enabled: false

networkPolicy:
  enabled: true
  # Who may reach the metrics port, which names every tenant. Empty: nobody.
  metricsFrom:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }

# Send new pods in namespaces labelled evenkeel.io/route=proxy through the proxy.
# Needs MutatingAdmissionPolicy.
podRouting:
  enabled: false
  # If the cluster's CA did not sign the serving certificate: a ConfigMap in each such namespace
  # whose key ca.crt those pods trust in place of kube-root-ca.crt.
  caConfigMap: ''

# Let only those bound to the role NAME-label-editor, and cluster admins, set, change or remove
# these namespace labels and evenkeel.io/route. List each label that the policy reads.
labelGuard:
  enabled: false
  labels: [tenant]

monitoring:
  serviceMonitor: false # needs the Prometheus Operator
  rules: false # likewise
  dashboard: false # a ConfigMap for Grafana's sidecar
  labels: {} # on all three, for the selectors that find them

# No CPU limit: a throttled proxy delays every tenant alike.
resources:
  requests: { cpu: 500m, memory: 512Mi }
  limits: { memory: 1Gi }
priorityClassName: ''
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
