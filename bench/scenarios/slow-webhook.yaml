version: 1
description: 100 writes wait on a webhook that takes 1 s and calls back through the target.
protocol: http2
gzip: true
webhookDelay: 1s
tenants:
  - name: hooked
    loads:
      - { name: writes, requests: webhook-write, identities: 50, inFlight: 100 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
