{{- with .Values.networkPolicy }}
{{- if .enabled -}}
{{- /* A rule without peers would admit everyone, so it is left out. */ -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "census.name" $ }}
  labels: {{- include "census.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "census.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if or .clients .scrapers }}
  # Probes come from the pod's own node, which no policy keeps out.
  ingress:
    {{- with .clients }}
    - from: {{- toYaml . | nindent 8 }}
      ports: [{ port: 7410 }, { port: 7411 }]
    {{- end }}
    {{- with .scrapers }}
    - from: {{- toYaml . | nindent 8 }}
      ports: [{ port: 7413 }]
    {{- end }}
  {{- end }}
  {{- if and $.Values.postgresql.secretName .postgresql.peers }}
  egress:
    - to: {{- toYaml .postgresql.peers | nindent 8 }}
      ports: [{ port: {{ int .postgresql.port }} }]
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
  {{- end }}
{{- end }}
{{- end }}
