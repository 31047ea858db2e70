# Sends one workload through the proxy. Put your container's name in place of `manager`, then:
#   kubectl -n NAMESPACE patch deployment NAME --patch-file deploy/patches/route-pods.yaml
spec:
  template:
    metadata:
      labels: { evenkeel.io/route: proxy }
    spec:
      containers:
        - name: manager
          env:
            - { name: KUBERNETES_SERVICE_HOST, value: evenkeel.evenkeel.svc }
            - { name: KUBERNETES_SERVICE_PORT, value: '443' }
