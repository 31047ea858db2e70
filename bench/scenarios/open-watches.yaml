version: 1
description: Five tenants hold 5,000 silent watches open over HTTP/2.
protocol: http2
gzip: true
warmUp: 10s
tenants:
  - name: watcher
    copies: 5
    loads:
      - { name: watches, requests: open-watch, identities: 10, inFlight: 1000 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
