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

{{/* The policy as JSON, for the templates to read. It has the key Error if it is no YAML. */}}
{{- define "evenkeel.policyKeys" -}}
{{- $policy := include "evenkeel.policy" . | replace "\u00a0" " " | fromYaml -}}
{{- if and $policy.kind (not (or $policy.version $policy.tenants)) -}}
{{- /* A manifest, which may hold the policy in a document that Helm does not read. */ -}}
{{- $policy = dig "data" "policy.yaml" "version: 1" $policy | fromYaml -}}
{{- end -}}
{{ toJson $policy }}
{{- end -}}

{{- define "evenkeel.policyConfigMap" -}}
{{ .Values.policyConfigMap | default (printf "%s-policy" (include "evenkeel.name" .)) }}
{{- end -}}

{{/*
Not empty if nobody supplies a certificate. `helm template` cannot see a Secret that is there already;
the replicas then serve that one, and leave it as it is.
*/}}
{{- define "evenkeel.issuesCertificate" -}}
{{- if not (or .Values.tls.secretName .Values.tls.certManager.enabled) -}}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (include "evenkeel.tlsSecret" .) -}}
{{- if or (not $secret) (eq (dig "metadata" "labels" "app.kubernetes.io/managed-by" "" $secret) "evenkeel") }}true{{ end -}}
{{- end -}}
{{- end -}}

{{- define "evenkeel.hasAdmissionPolicies" -}}
{{- if semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}true{{ end -}}
{{- end -}}

{{/* The version of MutatingAdmissionPolicy that the cluster has, if any. */}}
{{- define "evenkeel.mutatingPolicyVersion" -}}
{{- $has := .Capabilities.APIVersions -}}
{{- if or (semverCompare ">=1.36-0" .Capabilities.KubeVersion.Version) ($has.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") }}v1
{{- else if $has.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" }}v1beta1
{{- end -}}
{{- end -}}

{{/* What routes pods: policy, webhook, or nothing. */}}
{{- define "evenkeel.routing" -}}
{{- if .Values.podRouting.enabled }}{{ include "evenkeel.mutatingPolicyVersion" . | empty | ternary "webhook" "policy" }}{{ end -}}
{{- end -}}

{{- define "evenkeel.injectsCaBundle" -}}
{{- if and (eq (include "evenkeel.routing" .) "webhook") (include "evenkeel.hasAdmissionPolicies" .) (not .Values.podRouting.caBundle) }}true{{ end -}}
{{- end -}}

{{- define "evenkeel.routedSelectors" -}}
# The proxy needs these to start, so they must never need the proxy, whatever their labels.
namespaceSelector:
  matchExpressions:
    - { key: evenkeel.io/route, operator: In, values: [proxy] }
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}
objectSelector:
  matchExpressions:
    - { key: app.kubernetes.io/name, operator: NotIn, values: [evenkeel] }
    - { key: evenkeel.io/route, operator: NotIn, values: [direct] }
{{- end -}}

{{/* These two are what the replicas and the hook have in common. */}}
{{- define "evenkeel.container" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
{{- /* A values file gives a number as a float, which would print with an exponent. */ -}}
{{- $tag := ternary (int64 $image.tag) $image.tag (kindIs "float64" $image.tag) -}}
image: {{ printf "%s:%v" $image.repository ($tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- with .Values.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "evenkeel.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}
