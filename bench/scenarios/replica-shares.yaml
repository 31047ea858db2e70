version: 1
description: Two tenants with shares of 1:3 each flood a different replica.
protocol: http2
gzip: true
warmUp: 0s # the time until the shares hold is the result
duration: 13s
objects: { count: 20 }
fleet: { replicas: 2 }
tenants:
  - name: small
    shares: 10
    loads:
      - { name: small, requests: get, identities: 10, inFlight: 100, replica: 1 }
  - name: large
    shares: 30
    loads:
      - { name: large, requests: get, identities: 10, inFlight: 100, replica: 2 }
