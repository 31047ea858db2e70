{{/* Short enough for the longest suffix that a Service gets. */}}
{{- define "evenkeel.name" -}}
{{- ternary .Release.Name (printf "%s-evenkeel" .Release.Name) (contains "evenkeel" .Release.Name) | replace "." "-" | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "evenkeel.host" -}}
{{ include "evenkeel.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "evenkeel.tlsSecret" -}}
{{ .Values.tls.secretName | default (printf "%s-tls" (include "evenkeel.name" .)) }}
{{- end -}}

{{- define "evenkeel.labels" -}}
app.kubernetes.io/name: evenkeel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the root context, a name suffix, and a namespace or "" for a cluster-wide object. */}}
{{- define "evenkeel.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "evenkeel.name" $root }}{{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "evenkeel.labels" $root | nindent 4 }}
{{- end -}}

{{/* Takes the same. Binds the role of that name to the proxy. */}}
{{- define "evenkeel.binding" -}}
{{- $root := index . 0 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty (index . 2)) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "evenkeel.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "evenkeel.name" $root }}{{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: {{ include "evenkeel.name" $root }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end -}}

{{/* Text passes as it is, so that the proxy's messages name the lines of the user's own file. */}}
{{- define "evenkeel.policy" -}}
{{- $policy := .Values.policy | default dict -}}
{{- if not (kindIs "string" $policy) -}}
{{ merge (deepCopy $policy) (dict "version" 1) | toYaml }}
{{ else if contains "\x00" $policy -}}
{{ fail "policy: Helm cannot carry UTF-16; save the file as UTF-8" }}
{{- else -}}
{{ $policy }}
{{- end -}}
{{- end -}}
