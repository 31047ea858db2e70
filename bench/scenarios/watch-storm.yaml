version: 1
description: 200 watchers reconnect again and again, and each replays 3 MB.
protocol: http2
gzip: true
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: watch-replay, identities: 50, inFlight: 200 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
