version: 1
description: A tenant owed 75% sends GETs from 40 clients, against another's 200.
protocol: http2
gzip: true
tenants:
  - name: many
    shares: 10
    loads:
      - { name: many, requests: get, identities: 50, inFlight: 200 }
  - name: few
    shares: 30
    loads:
      - { name: few, requests: get, identities: 10, inFlight: 40 }
