{{- $name := include "evenkeel.name" . -}}
{{- $issues := include "evenkeel.issuesCertificate" . -}}
{{- $routing := include "evenkeel.routing" . -}}
apiVersion: apps/v1
kind: Deployment
{{ include "evenkeel.metadata" (list . "" .Release.Namespace) }}
spec:
  replicas: {{ .Values.replicaCount }}
  # A replica with a bad policy never gets ready, and must not replace one that works.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "evenkeel.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "evenkeel.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # The shutdown delay, 20 s to drain, and room to spare.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 35 }}
      containers:
        - name: evenkeel
          {{- include "evenkeel.container" . | nindent 10 }}
          args:
            - serve
            - --listen=:8443
            - --admin-listen=:9090
            {{- if $issues }}
            - --tls-secret-name={{ include "evenkeel.tlsSecret" . }}
            {{- range .Values.tls.extraNames }}
            - {{ printf "--tls-san=%s" . | quote }}
            {{- end }}
            {{- else }}
            - --tls-cert-file=/etc/evenkeel/tls/tls.crt
            - --tls-private-key-file=/etc/evenkeel/tls/tls.key
            {{- end }}
            {{- if or $issues $routing }}
            - --service={{ .Release.Namespace }}/{{ $name }}
            {{- end }}
            {{- if $routing }}
            - --route-pods={{ $routing }}
            {{- with .Values.podRouting.caConfigMap }}
            - --pod-ca-configmap={{ . }}
            {{- end }}
            {{- end }}
            {{- if include "evenkeel.injectsCaBundle" . }}
            - --inject-ca-bundle
            {{- end }}
            - --policy-configmap={{ .Release.Namespace }}/{{ include "evenkeel.policyConfigMap" . }}
            - --replica-group={{ .Release.Namespace }}/{{ $name }}
            # Serves on until every node has dropped this pod from the Service.
            - --shutdown-delay-duration={{ .Values.shutdownDelaySeconds }}s
            - --history-dir=/var/lib/evenkeel/history
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.upstreamEndpoints }}
            - --upstream-endpoints
            {{- end }}
            {{- if .Values.clientCertificates.enabled }}
            - --client-ca-file=/etc/evenkeel/client-ca/ca.crt
            {{- end }}
            {{- if .Values.operatorTokenSecret }}
            - --operator-token-file=/etc/evenkeel/operator/token
            {{- end }}
            {{- if .Values.accessLog }}
            - --access-log=-
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          ports:
            - { name: https, containerPort: 8443 }
            - { name: metrics, containerPort: 9090 }
          # Both are patient: to drop a busy replica is to move its load onto the others.
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - { name: history, mountPath: /var/lib/evenkeel/history }
            {{- if not $issues }}
            - { name: tls, mountPath: /etc/evenkeel/tls, readOnly: true }
            {{- end }}
            {{- if .Values.clientCertificates.enabled }}
            - { name: client-ca, mountPath: /etc/evenkeel/client-ca, readOnly: true }
            {{- end }}
            {{- if .Values.operatorTokenSecret }}
            - { name: operator, mountPath: /etc/evenkeel/operator, readOnly: true }
            {{- end }}
      volumes:
        # Twice what the proxy keeps, as the kubelet evicts a pod that passes the limit.
        - name: history
          emptyDir: { sizeLimit: 512Mi }
        {{- if not $issues }}
        - name: tls
          secret: { secretName: {{ include "evenkeel.tlsSecret" . | quote }} }
        {{- end }}
        {{- if .Values.clientCertificates.enabled }}
        - name: client-ca
          configMap: { name: {{ quote .Values.clientCertificates.caConfigMap }} }
        {{- end }}
        {{- with .Values.operatorTokenSecret }}
        - name: operator
          secret: { secretName: {{ quote . }} }
        {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "evenkeel.labels" $ | nindent 14 }}
        {{- end }}
      {{- include "evenkeel.pod" . | nindent 6 }}
