{{- if .Values.monitoring.alerts.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "census.name" . }}
  labels: {{- merge (include "census.labels" . | fromYaml) .Values.monitoring.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yml" | replace `job="census"` (printf "job=%q" (include "census.job" .)) | nindent 2 }}
{{- end }}
