# docs/deploying.md explains the choices. An unknown key is an error.

# For a parent chart's `condition`.
enabled: true

# No image is published: `npm run image` builds and pushes one. Name it here.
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

# The policy is in one of these two places. A change applies without a restart.
# As keys or as text (--set-file policy=FILE), for Helm to own. Empty means the built-in one.
policy:
# Or the name of your own ConfigMap in the release's namespace, with the key policy.yaml.
policyConfigMap: ''
# The NAMESPACE/NAME of each `tenantsFrom` in that ConfigMap, which Helm cannot see.
tenantsFrom: []

tls:
  # Your own kubernetes.io/tls Secret in the release's namespace. If this is empty, the replicas make
  # and renew NAME-tls, unless that is there already.
  secretName: ''
  # Names and addresses for the certificate that they make, besides the Service's own.
  extraNames: []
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
  shares: 4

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
podRouting:
  enabled: false
  # A ConfigMap that you keep in each such namespace, whose key ca.crt those pods trust. Needed if your own
  # certificate is not from the cluster's CA, and on Kubernetes 1.29.
  caConfigMap: ''
  # On Kubernetes 1.29: the serving certificate's CA in PEM, for the API server to trust the webhook.
  caBundle: ''

# Stop `helm uninstall` while pods are routed. It is a hook, so turn it off for `helm template | kubectl apply`.
uninstallCheck: true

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
