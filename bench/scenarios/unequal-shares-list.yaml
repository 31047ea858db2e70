version: 1
description: A tenant owed 75% sends LISTs from 40 clients, against another's 200.
protocol: http2
gzip: true
tenants:
  - name: many
    shares: 10
    loads:
      - { name: many, requests: list, identities: 50, inFlight: 200 }
  - name: few
    shares: 30
    loads:
      - { name: few, requests: list, identities: 10, inFlight: 40 }
