{{/* Leaves room for the longest suffix within a name's 63 characters. */}}
{{- define "census.name" -}}
{{- $name := ternary .Release.Name (printf "%s-census" .Release.Name) (contains "census" .Release.Name) -}}
{{- $name | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "census.selector" -}}
app.kubernetes.io/name: census
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "census.labels" -}}
{{ include "census.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Prometheus's `job`, which keeps this release's series apart from any other's. */}}
{{- define "census.job" -}}
{{ .Release.Namespace }}/{{ include "census.name" . }}
{{- end }}
