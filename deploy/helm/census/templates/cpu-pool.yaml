{{- with .Values.cpuPool }}
{{- if .enabled }}
{{- $args := list "--mode=worker" "--device=cpu" (printf "--workers=%d" (int .workers)) }}
{{- $backlog := include "census.backlog" (list $ "any") }}
{{- include "census.pool" (dict "root" $ "component" "cpu-pool" "values" . "args" $args "backlog" $backlog) }}
{{- end }}
{{- end }}
