{{- if .Values.monitoring.serviceMonitor.enabled -}}
# Lists every replica. It is apart from the clients' Service, which may face the world.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "census.name" . }}-metrics
  labels:
    {{- include "census.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector: {{- include "census.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 7413, targetPort: metrics }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "census.name" . }}
  labels: {{- merge (include "census.labels" . | fromYaml) .Values.monitoring.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "census.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.monitoring.serviceMonitor.interval }}
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ include "census.job" . | quote }} }
        - { action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name] }
{{- end }}
