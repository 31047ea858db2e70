version: 1
description: One tenant alone keeps 200 LISTs of 3 MB in flight.
protocol: http2
gzip: true
tenants:
  - name: alone
    loads:
      - { name: flood, requests: list, identities: 50, inFlight: 200 }
