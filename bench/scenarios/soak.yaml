version: 1
description: Ten minutes of every kind of load, which shows whether memory stays flat.
protocol: http2
gzip: true
duration: 10m
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: { get: 97, write: 2, list: 1 }, identities: 50, inFlight: 200 }
  - name: watcher
    loads:
      - { name: watches, requests: open-watch, identities: 10, inFlight: 500 }
      - { name: reconnects, requests: watch-replay, perSecond: 1 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
