# yaml-language-server: $schema=policy.schema.json
# An Evenkeel policy. Try it with `evenkeel check`; docs/policy.md explains every key.
version: 1

# How much work may be inside the API server at once. `auto` finds the number by measuring.
seats: auto

# For every tenant that does not say otherwise. These are the built-in values.
defaults:
  shares: 10
  queuing: { queues: 64, handSize: 6, maxWait: 15s }
  limits: { queued: 6000, watches: 10000, streams: 2000 }

tenants:
  # Shares are relative weights. What one tenant leaves unused goes to the others.
  - name: team-a
    shares: 30
    subjects: # as in a RoleBinding
      - { kind: Group, name: team-a }
    namespaces: [team-a, 'ci-a-*'] # their service accounts are members too

  - name: team-b
    shares: 30
    subjects:
      - { kind: Group, name: team-b }
      - { kind: User, name: '*@b.example.com' }
    namespaces: [team-b]
    namespaceSelector: # adds to `namespaces`, and follows label changes
      matchLabels: { owner: team-b }

  # Never queued, so that whoever is fixing the cluster always gets through.
  - name: on-call
    exempt: true
    subjects:
      - { kind: Group, name: sre }

  # Two tenants are built in: `system` for the control plane, and `default` for everyone else.
  # An entry of the same name tunes one.
  - name: default
    shares: 5
