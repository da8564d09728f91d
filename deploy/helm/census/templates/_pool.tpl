{{/*
A Deployment of replicas that only work, and its autoscaler. It takes what census.pod takes, and
  backlog  the query for the tasks that call for this pool
*/}}
{{- define "census.pool" -}}
{{- $name := printf "%s-%s" (include "census.name" .root) .component -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "census.labels" .root | nindent 4 }}
spec:
  {{- if not .values.autoscaling.enabled }}
  replicas: {{ int .values.replicas }}
  {{- end }}
  # Tasks can wait, and a cluster may have no spare GPU for a new pod beside the old one.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 25% }
  selector:
    matchLabels:
      {{- include "census.selector" .root | nindent 6 }}
      app.kubernetes.io/component: {{ .component }}
  template: {{- include "census.pod" . | nindent 4 }}
{{- if .values.autoscaling.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- include "census.labels" .root | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $name }}
  minReplicaCount: {{ int .values.autoscaling.minReplicas }}
  maxReplicaCount: {{ int .values.autoscaling.maxReplicas }}
  advanced:
    # KEDA's own name for it can be too long.
    horizontalPodAutoscalerConfig:
      name: {{ $name }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote .root.Values.monitoring.prometheusUrl }}
        query: {{ quote .backlog }}
        threshold: {{ int .values.autoscaling.backlogPerReplica | quote }}
        # No answer is not an empty queue.
        ignoreNullValues: "false"
{{- end }}
{{- end }}

{{/* Takes the chart's context and a pattern of devices. */}}
{{- define "census.backlog" -}}
sum(census_backlog{job="{{ include "census.job" (first .) }}", device=~"{{ last . }}"})
{{- end }}
