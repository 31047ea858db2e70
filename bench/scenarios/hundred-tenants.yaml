version: 1
description: Of 100 tenants, one keeps 200 GETs in flight, 98 keep two each and one is quiet.
protocol: http2
gzip: true
tenants:
  - name: greedy
    loads:
      - { name: greedy, requests: get, identities: 50, inFlight: 200 }
  - name: modest
    copies: 98
    loads:
      - { name: modest, requests: get, identities: 1, inFlight: 2 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
