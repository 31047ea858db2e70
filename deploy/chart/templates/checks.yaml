{{- /* Renders nothing. It stops Helm before anything changes. */}}
{{- if eq (toString .Values.enabled) "false" }}
{{- fail "enabled is false, but no parent chart heeds it; give the dependency `condition: evenkeel.enabled`" }}
{{- end }}

{{- $policy := include "evenkeel.policyKeys" . | fromJson }}
{{- with $policy.Error }}
{{- fail (printf "policy: %s; `evenkeel check FILE` says more" .) }}
{{- end }}
{{- with include "evenkeel.faults" (list $policy (.Files.Get "files/policy.schema.json" | fromJson) "policy") }}
{{- fail (printf "the policy is bad; `evenkeel check FILE` gives the lines:%s" (trunc 4000 .)) }}
{{- end }}

{{- with .Values.policyConfigMap }}
{{- if $.Values.policy }}
{{- fail "set policy or policyConfigMap, not both; to drop an earlier policy, add --set policy=\"\"" }}
{{- end }}
{{- $annotations := dig "metadata" "annotations" dict (lookup "v1" "ConfigMap" $.Release.Namespace .) }}
{{- if and (eq (get $annotations "meta.helm.sh/release-name") $.Release.Name) (ne (get $annotations "helm.sh/resource-policy") "keep") }}
{{- fail (printf "Helm owns the ConfigMap %s and would delete it; first run: kubectl -n %s annotate configmap %s helm.sh/resource-policy=keep" . $.Release.Namespace .) }}
{{- end }}
{{- end }}

{{- if and .Values.podRouting.enabled (not (include "evenkeel.hasAdmissionPolicies" .)) }}
{{- if not (or .Values.podRouting.caBundle .Values.tls.certManager.enabled) }}
{{- fail "before Kubernetes 1.30 the proxy may not hand out its CA; install without podRouting, then set podRouting.caBundle as docs/deploying.md says" }}
{{- end }}
{{- if and (include "evenkeel.issuesCertificate" .) (not .Values.podRouting.caConfigMap) }}
{{- fail "before Kubernetes 1.30 the proxy may not hand out its CA; set podRouting.caConfigMap, or tls.secretName if the cluster's CA signs the certificate" }}
{{- end }}
{{- end }}

{{- $issued := printf "%s-tls" (include "evenkeel.name" .) }}
{{- if and .Values.podRouting.enabled (or .Values.tls.certManager.enabled (ne (include "evenkeel.tlsSecret" .) $issued)) }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/managed-by" "" (lookup "v1" "Secret" .Release.Namespace $issued)) "evenkeel" }}
{{- fail (printf "routed pods trust the CA in %s, and would refuse another certificate; docs/deploying.md says how to change over" $issued) }}
{{- end }}
{{- end }}
