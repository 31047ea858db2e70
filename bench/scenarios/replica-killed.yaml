version: 1
description: Two tenants each flood a replica, and one replica is killed.
warmUp: 2s
duration: 16s
objects: { count: 20 }
protocol: http2
fleet: { replicas: 2, fault: kill-replica }
tenants:
  - name: stays
    loads:
      - { name: stays, requests: get, identities: 10, inFlight: 100, replica: 1 }
  - name: moves
    loads:
      - { name: moves, requests: get, identities: 10, inFlight: 100, replica: 2 }
