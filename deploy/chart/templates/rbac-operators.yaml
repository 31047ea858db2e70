# For `evenkeel top`, `explain` and the list of brakes. It shows every tenant and its users.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evenkeel.metadata" (list . "-viewer" "") }}
rules:
  - { nonResourceURLs: [/evenkeel/v1/*], verbs: [get] }
---
# The same, and to set and lift brakes, which can block any caller.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evenkeel.metadata" (list . "-operator" "") }}
rules:
  - { nonResourceURLs: [/evenkeel/v1/*], verbs: [get, post, delete] }
