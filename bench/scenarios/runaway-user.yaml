version: 1
description: One user keeps 200 LISTs in flight beside a quiet user of the same tenant.
protocol: http2
gzip: true
tenants:
  - name: team
    loads:
      - { name: runaway, requests: list, identities: 1, inFlight: 200 }
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
