{{- with .Values.gpuPool }}
{{- if .enabled }}
{{- $args := list "--mode=worker" "--device=cuda" (printf "--workers-per-gpu=%d" (int .workersPerGpu)) }}
{{- $worksAlone := not (or $.Values.cpuPool.enabled $.Values.server.workers) }}
{{- $backlog := include "census.backlog" (list $ (ternary "any|cuda" "cuda" $worksAlone)) }}
{{- include "census.pool" (dict "root" $ "component" "gpu-pool" "values" . "args" $args "backlog" $backlog) }}
{{- end }}
{{- end }}
