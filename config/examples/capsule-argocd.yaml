# yaml-language-server: $schema=../policy.schema.json
# Capsule owns the tenants, and one Argo CD deploys for all of them.
version: 1

discover:
  # Capsule puts this label on each namespace of a tenant.
  - namespaceLabel: capsule.clastix.io/tenant
  # Owners in a group such as tenant:oil pay as oil outside its namespaces too.
  - groupPrefix: 'tenant:'

# The user that capsule-proxy impersonates pays, and not capsule-proxy.
impersonators:
  - { kind: ServiceAccount, namespace: capsule-system, name: capsule-proxy }

tenants:
  # What Argo CD does in a tenant's namespace is paid from that tenant's share, under these limits.
  # Its cluster-wide lists and watches are paid from its own.
  - name: gitops
    shared: true
    shares: 30
    namespaces: [argocd]
    limits: { queued: 5000, watches: 20000 }

  # Capsule's webhooks call the API while a tenant's write waits for them.
  - name: capsule
    shares: 50
    namespaces: [capsule-system]
