# docs/how-to/monitoring.md says what to do on each alert.
# Every selector names the job, and the Helm chart puts its release's job in that place.
groups:
  - name: census
    rules:
      - alert: CensusDown
        expr: absent(up{job="census"}) or max by (job) (up{job="census"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica answers Prometheus.

      - alert: CensusReplicaDown
        expr: up{job="census"} == 0 and on (job) max by (job) (up{job="census"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} doesn't answer Prometheus."

      # With `unless`, these two also fire when no replica is left to report any progress.
      - alert: CensusQueueStuck
        expr: |
          sum by (job) (census_backlog{job="census", device="any"}) > 0
          unless sum by (job) (rate(census_run_seconds_count{job="census"}[5m])) > 0
          unless sum by (job) (rate(census_jobs_total{job="census"}[5m])) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} tasks wait, and no worker finishes any."

      - alert: CensusGpuQueueStuck
        expr: |
          sum by (job) (census_backlog{job="census", device="cuda"}) > 0
          unless sum by (job) (rate(census_gpu_busy_seconds_total{job="census"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} tasks wait for a GPU, and no GPU finishes any."

      - alert: CensusWorkersCrashing
        expr: sum by (job) (increase(census_worker_restarts_total{job="census"}[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: More than 3 workers died in 15 minutes.

      # `for` outlasts the window, so one lost replica doesn't fire it.
      - alert: CensusLeasesEnding
        expr: sum by (job) (rate(census_takeovers_total{job="census"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Replicas keep losing their tasks to others.

      # The other codes are the caller's doing, or a limit's.
      - alert: CensusRpcErrors
        expr: |
          sum by (job) (rate(census_rpcs_total{job="census", code=~"INTERNAL|UNKNOWN|UNAVAILABLE|DATA_LOSS"}[5m]))
          / sum by (job) (rate(census_rpcs_total{job="census"}[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of RPCs fail through a fault of the service."

      - alert: CensusStepFaults
        expr: sum by (job) (rate(census_faults_total{job="census", cause="other"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The service keeps breaking off steps.

      - alert: CensusStoreDown
        expr: census_store_up{job="census"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can't reach the store."

      - alert: CensusStoreFaults
        expr: sum by (job) (rate(census_faults_total{job="census", cause="store"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Errors of the store keep breaking off steps.

      - alert: CensusDiskFull
        expr: rate(census_faults_total{job="census", cause="full_disk"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no room in the store or in TMPDIR."
