version: 1
description: A lone tenant floods one of three replicas, and then a single proxy.
protocol: http2
gzip: true
warmUp: 8s # until the limit has grown and Node has compiled its hot code
duration: 5s
objects: { count: 20 }
fleet: { replicas: 3, compare: true }
tenants:
  - name: alone
    loads:
      - { name: flood, requests: get, identities: 10, inFlight: 200, replica: 1 }
