version: 1
description: Three replicas are replaced under reads, writes and 600 informers.
protocol: http2
gzip: true
warmUp: 1s
duration: 26s
objects: { count: 20 }
fleet: { replicas: 3, fault: rolling-restart }
tenants:
  - name: busy
    loads:
      - { name: reads, requests: get, identities: 12, inFlight: 36 }
      - { name: writes, requests: write, identities: 6, inFlight: 6 }
  - name: controllers
    loads:
      - { name: informers, requests: informer, identities: 30, inFlight: 600 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, identities: 3, perSecond: 50, quiet: true }
