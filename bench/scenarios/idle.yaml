version: 1
description: A quiet tenant alone, which shows the latency that each target adds.
protocol: http2
gzip: true
tenants:
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
