version: 1
description: A quiet tenant alone, which shows the latency that each target adds.
tenants:
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
