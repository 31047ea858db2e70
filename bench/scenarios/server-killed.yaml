version: 1
description: One of two API servers on one etcd is killed under reads and writes.
protocol: http2
gzip: true
warmUp: 2s
duration: 4s
objects: { count: 20 }
fleet: { servers: 2, fault: kill-server }
tenants:
  - name: reader
    loads:
      - { name: reads, requests: get, identities: 10, inFlight: 40 }
  - name: writer
    loads:
      - { name: writes, requests: create, identities: 4, inFlight: 8 }
