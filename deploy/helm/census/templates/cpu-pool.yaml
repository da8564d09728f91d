{{- with .Values.cpuPool }}
{{- if .enabled }}
{{- $args := list "--mode=worker" "--device=cpu" (printf "--workers=%d" (int .workers)) }}
{{- $backlog := printf "%s - %s" (include "census.backlog" (list $ "any")) (include "census.backlog" (list $ "cuda")) }}
{{- include "census.pool" (dict "root" $ "component" "cpu-pool" "values" . "args" $args "backlog" $backlog) }}
{{- end }}
{{- end }}
