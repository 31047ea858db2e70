version: 1
description: 50 tenants each keep two LISTs in flight beside one that sends 20 GETs a second.
protocol: http2
gzip: true
tenants:
  - name: lister
    copies: 50
    loads:
      - { name: listers, requests: list, identities: 2, inFlight: 2 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 20, quiet: true }
