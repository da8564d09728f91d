{{- if not (or .Values.postgresql.secretName .Values.sqlite.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "census.name" . }}
  labels: {{- include "census.labels" . | nindent 4 }}
  annotations:
    # It holds the whole store, so it outlives the release and a move to PostgreSQL.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.sqlite.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.sqlite.size }}
{{- end }}
