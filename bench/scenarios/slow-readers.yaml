version: 1
description: 50 clients take 6 s to read each 3 MB LIST, while a neighbour lists at full speed.
protocol: http2
gzip: true
# A response is about 390 kB with gzip, and readBytesPerSecond counts those bytes.
tenants:
  - name: slow
    loads:
      - {
          name: slow,
          requests: cached-list,
          identities: 10,
          inFlight: 50,
          readBytesPerSecond: 65000,
        }
  - name: neighbour
    loads:
      - { name: neighbour, requests: cached-list, identities: 1, inFlight: 2 }
  - name: quiet
    loads:
      - { name: quiet, requests: get, perSecond: 50, quiet: true }
