# yaml-language-server: $schema=../policy.schema.json
# A service whose customers call the API and cannot be trusted. The platform names their namespaces
# and issues their credentials, so a customer cannot choose its own tenant.
version: 1

discover:
  - userExtra: example.com/customer # set by the authenticator
  - namespacePattern: 'cust-{tenant}-*' # cust-acme-prod belongs to acme

# The standard plan. Hard limits keep one customer small even on an idle server.
defaults:
  shares: 10
  queuing: { queues: 16, handSize: 4, maxWait: 5s }
  limits: { seats: 8, queued: 200, watches: 500, streams: 20 }
  rateLimits:
    - { qps: 50, burst: 200 }
    - { verbs: [create, update, patch, delete, deletecollection], qps: 10, burst: 50 }

tenants:
  # The defaults are for every tenant, so the control plane must be freed of them.
  - name: system
    shares: 1000
    queuing: { queues: 64, handSize: 6, maxWait: 15s }
    limits: { seats: 1000, queued: 5000, watches: 100000, streams: 200 }
    rateLimits: []

  - name: platform
    exempt: true
    subjects: [{ kind: Group, name: platform-admins }]

  # A customer on a larger plan: an entry with a discovered name tunes that tenant.
  - name: acme
    shares: 50
    limits: { seats: 32, watches: 2500 }
    rateLimits:
      - { qps: 250, burst: 1000 }

  # Callers that belong to no customer, anonymous ones included.
  - name: default
    shares: 1
    limits: { seats: 2, watches: 10, streams: 0 }
