version: 1
description: Ordinary mixed load, mostly around the proxy, of which nobody may be confined.
protocol: http2
gzip: true
directTraffic: confine
duration: 10m
tenants:
  - name: team
    copies: 4
    loads:
      - name: mixed
        requests: { get: 40, write: 9, cached-list: 1 }
        identities: 5
        perSecond: 20
        bypass: true
      - { name: informers, requests: informer, inFlight: 2, bypass: true }
      - { name: routed, requests: { get: 4, write: 1 }, perSecond: 10 }
