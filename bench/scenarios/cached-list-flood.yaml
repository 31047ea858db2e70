version: 1
description: One tenant keeps 200 LISTs of 3 MB from the watch cache in flight.
protocol: http2
gzip: true
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: cached-list, identities: 50, inFlight: 200 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
