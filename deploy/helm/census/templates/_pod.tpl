{{/*
The pod template of a replica. It takes:
  root       the chart's context
  component  server, cpu-pool or gpu-pool
  values     that component's values
  args       its own flags
*/}}
{{- define "census.pod" -}}
{{- $all := .root.Values }}
{{- $isServer := eq .component "server" }}
{{- $image := .values.image | default $all.image }}
{{- $secondsToLeaveService := 5 -}}
metadata:
  labels:
    {{- include "census.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
  {{- with $all.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  # The pause container is then PID 1, and reaps the jobs of a worker that died.
  shareProcessNamespace: true
  # A Service named census would add CENSUS_ variables, which are the server's options.
  enableServiceLinks: false
  # The server is gone 5 s after its drain.
  terminationGracePeriodSeconds: {{ add $secondsToLeaveService $all.drainTimeout 10 }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  {{- with $all.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $field := list "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $.values $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  containers:
    - name: censusd
      image: {{ printf "%s:%s" $image.repository ($image.tag | default $all.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $all.image.pullPolicy }}
      args:
        {{- range .args }}
        - {{ quote . }}
        {{- end }}
        - --health=0.0.0.0:7412
        - --metrics=0.0.0.0:7413
        - --drain-timeout={{ int $all.drainTimeout }}
        {{- range $option, $value := $all.options }}
        {{- /* Helm would print a large number as 1e+06. */}}
        - {{ printf "--%s=%s" $option (ternary $value (toJson $value) (kindIs "string" $value)) | quote }}
        {{- end }}
      {{- if or $all.postgresql.secretName $all.extraEnv }}
      env:
        {{- if $all.postgresql.secretName }}
        - name: CENSUS_STORE
          valueFrom:
            secretKeyRef:
              name: {{ quote $all.postgresql.secretName }}
              key: {{ quote $all.postgresql.key }}
        {{- end }}
        {{- with $all.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      ports:
        {{- if $isServer }}
        - { name: grpc, containerPort: 7410 }
        - { name: pages, containerPort: 7411 }
        {{- end }}
        - { name: health, containerPort: 7412 }
        - { name: metrics, containerPort: 7413 }
      # The port opens once the workers have imported torch, which takes minutes from a cold disk.
      startupProbe: { grpc: { port: 7412 }, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 300 }
      readinessProbe: { grpc: { port: 7412 }, periodSeconds: 5, timeoutSeconds: 5 }
      livenessProbe: { grpc: { port: 7412 }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
      {{- if $isServer }}
      # After SIGTERM it refuses new work, so first let the Service stop sending it any.
      lifecycle:
        preStop: { sleep: { seconds: {{ $secondsToLeaveService }} } }
      {{- end }}
      resources: {{- toYaml .values.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
        {{- if not $all.postgresql.secretName }}
        - { name: data, mountPath: /var/lib/census }
        {{- end }}
        {{- if and $isServer $all.tls.secretName }}
        - { name: tls, mountPath: /etc/census/tls, readOnly: true }
        {{- end }}
        {{- if and $isServer $all.adminToken.secretName }}
        - { name: admin-token, mountPath: /etc/census/admin, readOnly: true }
        {{- end }}
        {{- with $all.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - { name: tmp, emptyDir: {} }
    {{- if not $all.postgresql.secretName }}
    - name: data
      persistentVolumeClaim:
        claimName: {{ $all.sqlite.existingClaim | default (include "census.name" .root) | quote }}
    {{- end }}
    {{- if and $isServer $all.tls.secretName }}
    - name: tls
      secret:
        secretName: {{ quote $all.tls.secretName }}
    {{- end }}
    {{- if and $isServer $all.adminToken.secretName }}
    - name: admin-token
      secret:
        secretName: {{ quote $all.adminToken.secretName }}
        items:
          - { key: {{ quote $all.adminToken.key }}, path: token }
    {{- end }}
    {{- with $all.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
