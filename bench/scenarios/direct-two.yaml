version: 1
description: Two tenants flood around the proxy, one with LISTs and one with GETs.
protocol: http2
gzip: true
directTraffic: confine
warmUp: 36s
duration: 6s
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: list, identities: 50, inFlight: 100, bypass: true }
  - name: busy
    loads:
      - { name: gets, requests: get, identities: 50, inFlight: 100, bypass: true }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true, bypass: true }
      - { name: routed, requests: get, perSecond: 10, quiet: true }
