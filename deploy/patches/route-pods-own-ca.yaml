# In place of route-pods.yaml, if the cluster's CA did not sign the proxy's certificate. It also mounts
# the usual service account files, with ca.crt from the ConfigMap evenkeel-ca beside the workload.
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
          volumeMounts:
            - name: evenkeel-api-access
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        - name: evenkeel-api-access
          projected:
            sources:
              # As in the usual mount. Only for this very number does the API server extend a token's
              # life, which clients that read the file once rely on.
              - serviceAccountToken: { path: token, expirationSeconds: 3607 }
              - configMap: { name: evenkeel-ca, items: [{ key: ca.crt, path: ca.crt }] }
              - downwardAPI:
                  items: [{ path: namespace, fieldRef: { fieldPath: metadata.namespace } }]
