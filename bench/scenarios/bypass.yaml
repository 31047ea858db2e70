version: 1
description: Half of a LIST flood goes straight to the API server.
protocol: http2
gzip: true
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: list, identities: 25, inFlight: 100 }
      - { name: outside, requests: list, identities: 25, inFlight: 100, bypass: true }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
