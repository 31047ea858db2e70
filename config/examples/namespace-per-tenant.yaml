# yaml-language-server: $schema=../policy.schema.json
# Every namespace is a tenant of the same name. Whoever may create namespaces can gain shares by it.
version: 1

discover:
  - namespacePattern: '{tenant}'

defaults:
  limits: { queued: 500, watches: 2000 }

tenants:
  # It competes with every busy namespace, so it needs more than its usual 100 shares.
  - name: system
    shares: 500
    limits: { queued: 5000, watches: 100000 }

  # An entry with the name of a namespace tunes its tenant.
  - name: ingress-nginx
    shares: 50

  # Works in every namespace, and spends the share of each.
  - name: monitoring
    shared: true
