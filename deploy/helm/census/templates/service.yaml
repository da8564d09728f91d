apiVersion: v1
kind: Service
metadata:
  name: {{ include "census.name" . }}
  labels: {{- include "census.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "census.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - { name: grpc, port: 7410, targetPort: grpc }
    - { name: pages, port: 7411, targetPort: pages }
