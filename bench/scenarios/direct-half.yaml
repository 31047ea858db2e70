version: 1
description: One tenant sends half of its LIST flood around the proxy.
protocol: http2
gzip: true
directTraffic: confine
warmUp: 26s
duration: 6s
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: list, identities: 25, inFlight: 100, bypass: true }
      - { name: proxied, requests: list, identities: 25, inFlight: 100 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true, bypass: true }
      - { name: routed, requests: get, perSecond: 10, quiet: true }
