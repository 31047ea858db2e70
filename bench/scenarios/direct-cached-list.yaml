version: 1
description: One tenant keeps 200 cached LISTs in flight, around the proxy.
protocol: http2
gzip: true
directTraffic: confine
warmUp: 24s
duration: 6s
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: cached-list, identities: 50, inFlight: 200, bypass: true }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true, bypass: true }
      - { name: routed, requests: get, perSecond: 10, quiet: true }
