version: 1
description: Two equal tenants each keep 100 LISTs in flight; one is enforced and one only observed.
protocol: http2
gzip: true
tenants:
  - name: enforced
    loads:
      - { name: enforced, requests: list, identities: 25, inFlight: 100 }
  - name: observed
    mode: observe
    loads:
      - { name: observed, requests: list, identities: 25, inFlight: 100 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
