version: 1
description: One user keeps 200 LISTs in flight, and Evenkeel has no policy at all.
protocol: http2
gzip: true
policy: false
tenants:
  - name: noisy
    loads:
      - { name: runaway, requests: list, identities: 1, inFlight: 200 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
