# Goes with route-pods.yaml if the cluster's CA did not sign the proxy's certificate: the usual
# service account files, with ca.crt from the ConfigMap evenkeel-ca in the workload's namespace.
spec:
  template:
    spec:
      containers:
        - name: manager
          volumeMounts:
            - name: evenkeel-api-access
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        - name: evenkeel-api-access
          projected:
            sources:
              - serviceAccountToken: { path: token }
              - configMap: { name: evenkeel-ca, items: [{ key: ca.crt, path: ca.crt }] }
              - downwardAPI:
                  items: [{ path: namespace, fieldRef: { fieldPath: metadata.namespace } }]
