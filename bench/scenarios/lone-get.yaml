version: 1
description: One tenant alone keeps 200 small GETs in flight.
protocol: http2
gzip: true
tenants:
  - name: alone
    loads:
      - { name: flood, requests: get, identities: 50, inFlight: 200 }
