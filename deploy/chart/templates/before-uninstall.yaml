{{- if ne (toString .Values.uninstallCheck) "false" }}
{{- /* Helm prints the Job's name when it fails, so the name is the message. */}}
{{- $name := printf "%s-stop-if-pods-are-still-routed" (include "evenkeel.name" . | trunc 33 | trimSuffix "-") }}
{{- $labels := dict "app.kubernetes.io/name" "evenkeel-hook" "app.kubernetes.io/instance" .Release.Name }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $metadata := dict "name" $name "labels" $labels "annotations" $hook }}
{{- $namespaced := merge (dict "namespace" .Release.Namespace) $metadata -}}
# These exist only while `helm uninstall` runs. `--no-hooks` skips them.
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $namespaced }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $metadata }}
rules:
  - { apiGroups: [''], resources: [pods], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ $name }} }
---
apiVersion: batch/v1
kind: Job
metadata: {{ merge (dict "annotations" (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-failed")) $namespaced | toJson }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 120
  template:
    metadata:
      labels: {{ merge (deepCopy $labels) .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      containers:
        - name: doctor
          args: [doctor, --before-uninstall]
          {{- include "evenkeel.container" . | nindent 10 }}
      {{- include "evenkeel.pod" . | nindent 6 }}
{{- end }}
