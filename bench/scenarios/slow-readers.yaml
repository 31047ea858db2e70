version: 1
description: 50 clients read 3 MB LISTs at 500 kB/s, while a neighbour lists at full speed.
tenants:
  - name: slow
    loads:
      - {
          name: slow,
          requests: cached-list,
          identities: 10,
          inFlight: 50,
          readBytesPerSecond: 500000,
        }
  - name: neighbour
    loads:
      - { name: neighbour, requests: cached-list, identities: 1, inFlight: 2 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
