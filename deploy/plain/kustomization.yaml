apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - evenkeel.yaml
# Some clusters refuse a FlowSchema until its priority level exists.
sortOptions: { order: fifo }
