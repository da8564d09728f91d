{{- if .Values.monitoring.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "census.name" . }}-dashboard
  labels: {{- merge (include "census.labels" . | fromYaml) .Values.monitoring.dashboard.labels | toYaml | nindent 4 }}
data:
  census.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
