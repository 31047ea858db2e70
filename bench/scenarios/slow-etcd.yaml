version: 1
description: A write flood while each round trip to etcd takes 20 ms longer.
protocol: http2
gzip: true
etcdDelay: 20ms
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: write, identities: 50, inFlight: 200 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
