{{/*
Takes a value, its JSON Schema and its path. Gives a line for each fault.
Helm's own validator sees nothing of a policy given as text, and would refuse spellings that the proxy
takes, such as "Observe", "30" or a blank list. This one refuses only what the proxy would.
*/}}
{{- define "evenkeel.faults" -}}
{{- $value := index . 0 }}
{{- $schema := index . 1 }}
{{- $path := index . 2 }}
{{- $type := $schema.type | default "" }}
{{- if kindIs "invalid" $value }}
{{- else if $schema.anyOf }}
  {{- $faults := list }}
  {{- range $schema.anyOf }}
    {{- if eq (eq .type "object") (kindIs "map" $value) }}
      {{- $faults = append $faults (include "evenkeel.faults" (list $value . $path)) }}
    {{- end }}
  {{- end }}
  {{- if not (has "" $faults) }}{{ last $faults | default (printf "\n  %s must not be a mapping" $path) }}{{ end }}
{{- else if eq $type "object" }}
  {{- if kindIs "map" $value }}
    {{- range $schema.required }}
      {{- if not (hasKey $value .) }}{{ printf "\n  %s.%s is missing" $path . }}{{ end }}
    {{- end }}
    {{- range $key, $item := $value }}
      {{- $itemSchema := get ($schema.properties | default dict) $key | default $schema.additionalProperties }}
      {{- if $itemSchema }}{{ include "evenkeel.faults" (list $item $itemSchema (printf "%s.%s" $path $key)) }}
      {{- else }}{{ printf "\n  %s.%s is not a known key; the keys here are %s" $path $key (keys $schema.properties | sortAlpha | join ", ") }}
      {{- end }}
    {{- end }}
    {{- if or (lt (len $value) (int $schema.minProperties)) (gt (len $value) (int ($schema.maxProperties | default (len $value)))) }}
      {{- printf "\n  %s must have exactly one key" $path }}
    {{- end }}
  {{- else }}{{ printf "\n  %s must be a mapping" $path }}
  {{- end }}
{{- else if eq $type "array" }}
  {{- if not (kindIs "slice" $value) }}{{ printf "\n  %s must be a list" $path }}
  {{- else if gt (len $value) (int ($schema.maxItems | default (len $value))) }}{{ printf "\n  %s must have at most %v entries" $path $schema.maxItems }}
  {{- else }}
    {{- range $index, $item := $value }}{{ include "evenkeel.faults" (list $item $schema.items (printf "%s[%d]" $path $index)) }}{{ end }}
  {{- end }}
{{- else if or (kindIs "map" $value) (kindIs "slice" $value) }}{{ printf "\n  %s must be a single value" $path }}
{{- else }}
  {{- with include "evenkeel.wanted" (list $value $schema) }}{{ printf "\n  %s must be %s, not %q" $path . (toString $value) }}{{ end }}
{{- end }}
{{- end -}}

{{/* Takes a scalar and its schema. Gives what it should have been, or nothing if it is good. */}}
{{- define "evenkeel.wanted" -}}
{{- $value := index . 0 }}
{{- $schema := index . 1 }}
{{- $text := toString $value }}
{{- if has $schema.type (list "integer" "number") }}
  {{- $number := trim $text | float64 }}
  {{- $min := $schema.const | default $schema.minimum | float64 }}
  {{- $max := $schema.const | default $schema.maximum | float64 }}
  {{- $isWhole := eq $schema.type "integer" }}
  {{- if or (not (regexMatch "^\\s*[+.0-9]" $text)) (lt $number $min) (gt $number $max) (and $isWhole (ne (floor $number) $number)) }}
    {{- printf "a %snumber from %v to %.0f" (ternary "whole " "" $isWhole) $min $max }}
  {{- end }}
{{- else if eq $schema.type "boolean" }}
  {{- if not (regexMatch "^(?i:true|yes|on|false|no|off)$" $text) }}true or false{{ end }}
{{- else if or $schema.enum $schema.const }}
  {{- $words := $schema.enum | default (list $schema.const) }}
  {{- if not (has (trim $text | lower) (join " " $words | lower | splitList " ")) }}one of {{ join ", " $words }}{{ end }}
{{- /* Helm has turned `007` or `no` into something else, and its patterns cannot look around. */}}
{{- else if and (kindIs "string" $value) $text }}
  {{- $pattern := $schema.pattern | default "" }}
  {{- $pattern = regexReplaceAll "\\(\\?<?[!=][^()]*(\\([^()]*\\)[^()]*)?\\)" $pattern "" }}
  {{- $tidied := ternary (nospace $text | trimPrefix "+" | replace "μ" "µ") $text (contains "|ms|" $pattern) }}
  {{- if not (regexMatch $pattern $tidied) }}like {{ $schema.pattern }}{{ end }}
{{- end }}
{{- end -}}
