version: 1
description: Two tenants each flood a replica, and one replica is killed.
protocol: http2
gzip: true
warmUp: 2s
duration: 16s
objects: { count: 20 }
fleet: { replicas: 2, fault: kill-replica }
tenants:
  - name: stays
    loads:
      - { name: stays, requests: get, identities: 10, inFlight: 100, replica: 1 }
  - name: moves
    loads:
      - { name: moves, requests: get, identities: 10, inFlight: 100, replica: 2 }
