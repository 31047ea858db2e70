# yaml-language-server: $schema=../policy.schema.json
# Teams in one company. They trust each other, and the risk is an accident: a runaway controller or CI job.
version: 1

tenants:
  # Never queued, so that whoever is fixing the cluster always gets through.
  - name: on-call
    exempt: true
    subjects: [{ kind: Group, name: sre }]

  - name: payments
    shares: 40
    subjects: [{ kind: Group, name: payments }]
    namespaces: [payments, 'payments-*']
    # The team's CI gets 2 parts of the team's share, beside 10 for everything else of the team's.
    tenants:
      - { name: ci, shares: 2, namespaces: ['payments-ci-*'], limits: { seats: 4 } }

  # This team divides its share by itself, in a ConfigMap that its own admins edit.
  - name: search
    shares: 20
    subjects: [{ kind: Group, name: search }]
    namespaces: [search]
    namespaceSelector: { matchLabels: { team: search } }
    tenantsFrom: search/evenkeel

  # Not yet enforced: `evenkeel top` shows what would have been refused.
  - name: data
    shares: 20
    mode: observe
    subjects: [{ kind: Group, name: data }]
    namespaces: ['data-*']

# A controller in a loop floods etcd with Events, whoever owns it.
rateLimits:
  - { verbs: [create, update, patch], resources: [events], per: namespace, qps: 10, burst: 100 }
