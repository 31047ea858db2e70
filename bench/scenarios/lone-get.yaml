version: 1
description: One tenant alone keeps 200 small GETs in flight.
tenants:
  - name: alone
    loads:
      - { name: flood, requests: get, identities: 50, inFlight: 200 }
