version: 1
description: The API server is down for longer than a Lease lasts, under replicas with unequal parts.
protocol: http2
gzip: true
warmUp: 3s
duration: 20s
objects: { count: 20 }
fleet: { replicas: 2, fault: outage }
tenants:
  - name: small
    shares: 10
    loads:
      - { name: small, requests: get, identities: 10, inFlight: 100, replica: 1 }
  - name: large
    shares: 30
    loads:
      - { name: large, requests: get, identities: 10, inFlight: 100, replica: 2 }
