version: 1
description: 200 watchers reconnect again and again, and each replays 3 MB.
protocol: http2 # as informers do; over HTTP/1.1 each reconnect would be a TLS handshake
tenants:
  - name: noisy
    loads:
      - { name: flood, requests: watch-replay, identities: 50, inFlight: 200 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
