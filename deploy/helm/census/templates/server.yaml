{{- include "census.check" .Values }}
{{- $args := list "--listen=0.0.0.0:7410" "--http=0.0.0.0:7411" }}
{{- if .Values.server.workers }}
{{- $args = concat $args (list "--device=cpu" (printf "--workers=%d" (int .Values.server.workers))) }}
{{- else }}
{{- $args = append $args "--mode=api" }}
{{- end }}
{{- if not .Values.postgresql.secretName }}
{{- $args = append $args "--data=/var/lib/census" }}
{{- end }}
{{- if .Values.tls.secretName }}
{{- $args = concat $args (list "--tls-cert=/etc/census/tls/tls.crt" "--tls-key=/etc/census/tls/tls.key") }}
{{- end }}
{{- if .Values.tls.requireClientCertificate }}
{{- $args = append $args "--tls-client-ca=/etc/census/tls/ca.crt" }}
{{- end }}
{{- if .Values.adminToken.secretName }}
{{- $args = append $args "--admin-token-file=/etc/census/admin/token" }}
{{- end }}
{{- if .Values.insecure }}
{{- $args = append $args "--insecure" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "census.name" . }}-server
  labels: {{- include "census.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.server.replicas }}
  strategy:
    {{- if .Values.postgresql.secretName }}
    type: RollingUpdate
    {{- else }}
    # A second server on a SQLite store is refused.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "census.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
  template: {{- include "census.pod" (dict "root" . "component" "server" "values" .Values.server "args" $args) | nindent 4 }}
{{- if gt (int .Values.server.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "census.name" . }}-server
  labels: {{- include "census.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "census.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
{{- end }}
