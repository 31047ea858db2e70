version: 1
description: One tenant keeps 200 updates of 3 kB in flight beside a quiet one.
protocol: http2
gzip: true
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: write, identities: 50, inFlight: 200 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
