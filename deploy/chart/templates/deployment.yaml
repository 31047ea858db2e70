{{- $name := include "evenkeel.name" . -}}
{{- $image := .Values.image -}}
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
      enableServiceLinks: false
      # The shutdown delay, 20 s to drain, and room to spare.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 35 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: evenkeel
          {{- if $image.digest }}
          image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
          {{- else }}
          {{- /* A values file gives a number as a float, which would print with an exponent. */}}
          {{- $tag := ternary (int64 $image.tag) $image.tag (kindIs "float64" $image.tag) }}
          image: {{ printf "%s:%v" $image.repository ($tag | default .Chart.AppVersion) | quote }}
          {{- end }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - serve
            - --listen=:8443
            - --admin-listen=:9090
            - --tls-cert-file=/etc/evenkeel/tls/tls.crt
            - --tls-private-key-file=/etc/evenkeel/tls/tls.key
            - --policy-configmap={{ .Release.Namespace }}/{{ $name }}-policy
            - --replica-group={{ .Release.Namespace }}/{{ $name }}
            # Serves on until every node has dropped this pod from the Service.
            - --shutdown-delay-duration={{ .Values.shutdownDelaySeconds }}s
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - { name: tls, mountPath: /etc/evenkeel/tls, readOnly: true }
            {{- if .Values.clientCertificates.enabled }}
            - { name: client-ca, mountPath: /etc/evenkeel/client-ca, readOnly: true }
            {{- end }}
            {{- if .Values.operatorTokenSecret }}
            - { name: operator, mountPath: /etc/evenkeel/operator, readOnly: true }
            {{- end }}
      volumes:
        - name: tls
          secret: { secretName: {{ include "evenkeel.tlsSecret" . | quote }} }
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
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
