{{/* Refuses values that don't go together. values.schema.json checks each by itself. */}}
{{- define "census.check" -}}
{{- if not .image.repository }}
  {{- fail "image.repository is empty. Build the target `server` of docker/Dockerfile, push it, and name it here." }}
{{- end }}
{{- if and .gpuPool.enabled (not .gpuPool.image.repository) }}
  {{- fail "gpuPool.image.repository is empty. Build the target `server-cuda` of docker/Dockerfile, push it, and name it here." }}
{{- end }}

{{- range $secret := list "tls" "adminToken" }}
  {{- if not (or (get $ $secret).secretName $.insecure) }}
    {{- fail (printf "%s.secretName is empty. Name a Secret, or on a network that you trust, set insecure." $secret) }}
  {{- end }}
{{- end }}
{{- if and .tls.requireClientCertificate (not .tls.secretName) }}
  {{- fail "tls.requireClientCertificate needs tls.secretName." }}
{{- end }}

{{- $hasPool := or .cpuPool.enabled .gpuPool.enabled }}
{{- if not .postgresql.secretName }}
  {{- if gt (int .server.replicas) 1 }}
    {{- fail "server.replicas above 1 needs postgresql.secretName: only one server can use SQLite." }}
  {{- end }}
  {{- if $hasPool }}
    {{- fail "cpuPool and gpuPool need postgresql.secretName: only one server can use SQLite." }}
  {{- end }}
{{- end }}
{{- if not (or .server.workers $hasPool) }}
  {{- fail "server.workers is 0, so nothing would run jobs. Enable cpuPool or gpuPool." }}
{{- end }}

{{- if and .monitoring.alerts.enabled (not .monitoring.serviceMonitor.enabled) }}
  {{- fail "monitoring.alerts needs monitoring.serviceMonitor.enabled, whose series the alerts select." }}
{{- end }}
{{- range $name, $pool := pick . "cpuPool" "gpuPool" }}
  {{- if and $pool.enabled $pool.autoscaling.enabled }}
    {{- if not (and $.monitoring.serviceMonitor.enabled $.monitoring.prometheusUrl) }}
      {{- fail (printf "%s.autoscaling reads the backlog from Prometheus. Set monitoring.serviceMonitor.enabled and monitoring.prometheusUrl." $name) }}
    {{- end }}
    {{- if gt (int $pool.autoscaling.minReplicas) (int $pool.autoscaling.maxReplicas) }}
      {{- fail (printf "%s.autoscaling.minReplicas is above its maxReplicas." $name) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $owned := list "admin-token-file" "data" "device" "drain-timeout" "health" "http" "insecure" "listen" "metrics" "mode" "store" "tls-cert" "tls-client-ca" "tls-key" "workers" "workers-per-gpu" }}
{{- range $option, $_ := .options }}
  {{- if has $option $owned }}
    {{- fail (printf "options.%s is the chart's to set, from its other values. See values.yaml." $option) }}
  {{- end }}
{{- end }}
{{- end }}
