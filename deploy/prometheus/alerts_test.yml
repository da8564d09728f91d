# promtool test rules deploy/prometheus/alerts_test.yml
# Samples are a minute apart. `5+2x3` is 5 7 9 11.
# A check without exp_alerts expects silence.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one replica goes at 10m, and the last at 30m
    interval: 1m
    input_series:
      - { series: 'up{job="census", instance="a"}', values: 1+0x9 0+0x30 }
      - { series: 'up{job="census", instance="b"}', values: 1+0x29 0+0x10 }
      - { series: 'up{job="other", instance="c"}', values: 0+0x20 1+0x20 }
    alert_rule_test:
      - { eval_time: 19m, alertname: CensusReplicaDown }
      - eval_time: 20m
        alertname: CensusReplicaDown
        exp_alerts:
          - exp_labels: { severity: warning, job: census, instance: a }
            exp_annotations: { summary: a doesn't answer Prometheus. }
      - { eval_time: 34m, alertname: CensusDown }
      - { eval_time: 35m, alertname: CensusReplicaDown }
      - eval_time: 35m
        alertname: CensusDown
        exp_alerts: &down
          - exp_labels: { severity: critical, job: census }
            exp_annotations: { summary: No replica answers Prometheus. }

  - name: no replica is even listed
    interval: 1m
    input_series:
      - { series: 'up{job="other", instance="c"}', values: 1+0x10 }
    alert_rule_test:
      - { eval_time: 5m, alertname: CensusDown, exp_alerts: *down }

  - name: a queue moves by runs, then by cached jobs, and stops at 60m
    interval: 1m
    input_series:
      - { series: 'census_backlog{job="census", instance="a", device="any"}', values: 40+0x90 }
      - { series: 'census_backlog{job="census", instance="a", device="cuda"}', values: 7+0x90 }
      - { series: 'census_backlog{job="census", instance="b", device="any"}', values: 2+0x90 }
      - { series: 'census_run_seconds_count{job="census", instance="a"}', values: 0+0x90 }
      - { series: 'census_run_seconds_count{job="census", instance="b"}', values: 0+1x30 30+0x59 }
      - { series: 'census_jobs_total{job="census", instance="b"}', values: 0+0x30 1+1x29 30+0x29 }
    alert_rule_test:
      - { eval_time: 29m, alertname: CensusQueueStuck }
      - { eval_time: 59m, alertname: CensusQueueStuck }
      - { eval_time: 75m, alertname: CensusQueueStuck }
      - eval_time: 82m
        alertname: CensusQueueStuck
        exp_alerts: &stuck
          - exp_labels: { severity: critical, job: census }
            exp_annotations: { summary: "42 tasks wait, and no worker finishes any." }

  - name: an idle server gets work at 30m, and has no worker
    interval: 1m
    input_series:
      - { series: 'census_backlog{job="census", instance="a", device="any"}', values: 0+0x29 42+0x20 }
      - { series: 'census_backlog{job="census", instance="a", device="cuda"}', values: 0+0x50 }
    alert_rule_test:
      - { eval_time: 45m, alertname: CensusGpuQueueStuck }
      - { eval_time: 44m, alertname: CensusQueueStuck }
      - { eval_time: 45m, alertname: CensusQueueStuck, exp_alerts: *stuck }

  - name: the GPU replica goes at 30m, and the CPU's go on
    interval: 1m
    input_series:
      - { series: 'census_backlog{job="census", instance="a", device="any"}', values: 40+0x60 }
      - { series: 'census_backlog{job="census", instance="a", device="cuda"}', values: 7+0x60 }
      - { series: 'census_run_seconds_count{job="census", instance="a"}', values: 0+9x60 }
      - { series: 'census_gpu_busy_seconds_total{job="census", instance="b", gpu="0"}', values: 0+9x30 }
    alert_rule_test:
      - { eval_time: 45m, alertname: CensusGpuQueueStuck }
      - { eval_time: 52m, alertname: CensusQueueStuck }
      - eval_time: 52m
        alertname: CensusGpuQueueStuck
        exp_alerts:
          - exp_labels: { severity: warning, job: census }
            exp_annotations: { summary: "7 tasks wait for a GPU, and no GPU finishes any." }

  - name: a replica restarts, two workers die at 20m, and two more elsewhere at 25m
    interval: 1m
    input_series:
      - { series: 'census_worker_restarts_total{job="census", instance="a"}', values: 9+0x9 0+0x9 2+0x30 }
      - { series: 'census_worker_restarts_total{job="census", instance="b"}', values: 0+0x24 2+0x25 }
    alert_rule_test:
      - { eval_time: 24m, alertname: CensusWorkersCrashing }
      - eval_time: 25m
        alertname: CensusWorkersCrashing
        exp_alerts:
          - exp_labels: { severity: warning, job: census }
            exp_annotations: { summary: More than 3 workers died in 15 minutes. }
      - { eval_time: 45m, alertname: CensusWorkersCrashing }

  - name: one takeover at 5m, and steady ones from 30m
    interval: 1m
    input_series:
      - { series: 'census_takeovers_total{job="census", instance="a"}', values: 0+0x4 8+0x24 9+1x20 }
    alert_rule_test:
      - { eval_time: 13m, alertname: CensusLeasesEnding }
      - { eval_time: 21m, alertname: CensusLeasesEnding }
      - eval_time: 45m
        alertname: CensusLeasesEnding
        exp_alerts:
          - exp_labels: { severity: warning, job: census }
            exp_annotations: { summary: Replicas keep losing their tasks to others. }

  - name: 4% of all RPCs fail, though all on one replica, and 20% from 30m
    interval: 1m
    input_series:
      - { series: 'census_rpcs_total{job="census", instance="a", code="OK"}', values: 0+60x60 }
      - { series: 'census_rpcs_total{job="census", instance="a", code="NOT_FOUND"}', values: 0+18x60 }
      - { series: 'census_rpcs_total{job="census", instance="a", code="RESOURCE_EXHAUSTED"}', values: 0+18x60 }
      - { series: 'census_rpcs_total{job="census", instance="b", code="INTERNAL"}', values: 0+4x60 }
      - { series: 'census_rpcs_total{job="census", instance="b", code="UNAVAILABLE"}', values: 0+0x29 0+20x30 }
    alert_rule_test:
      - { eval_time: 35m, alertname: CensusRpcErrors }
      - eval_time: 50m
        alertname: CensusRpcErrors
        exp_alerts:
          - exp_labels: { severity: critical, job: census }
            exp_annotations: { summary: 20% of RPCs fail through a fault of the service. }

  - name: the store restarts at 5m, and is lost to one replica at 20m
    interval: 1m
    input_series:
      - { series: 'census_store_up{job="census", instance="a"}', values: 1+0x4 0 0 1+0x12 0+0x10 }
      - { series: 'census_store_up{job="census", instance="b"}', values: 1+0x4 0 0 1+0x23 }
    alert_rule_test:
      - { eval_time: 6m, alertname: CensusStoreDown }
      - eval_time: 22m
        alertname: CensusStoreDown
        exp_alerts:
          - exp_labels: { severity: critical, job: census, instance: a }
            exp_annotations: { summary: a can't reach the store. }

  - name: a burst of faults at 5m, then steady ones of the store from 20m, and others from 50m
    interval: 1m
    input_series:
      - { series: 'census_faults_total{job="census", instance="a", cause="store"}', values: 0+0x4 9+0x14 10+1x15 25+0x30 }
      - { series: 'census_faults_total{job="census", instance="a", cause="other"}', values: 0+0x4 9+0x44 10+1x15 }
    alert_rule_test:
      - { eval_time: 8m, alertname: CensusStoreFaults }
      - { eval_time: 8m, alertname: CensusStepFaults }
      - eval_time: 30m
        alertname: CensusStoreFaults
        exp_alerts:
          - exp_labels: { severity: warning, job: census }
            exp_annotations: { summary: Errors of the store keep breaking off steps. }
      - { eval_time: 30m, alertname: CensusStepFaults }
      - { eval_time: 30m, alertname: CensusDiskFull }
      - { eval_time: 60m, alertname: CensusStoreFaults }
      - eval_time: 60m
        alertname: CensusStepFaults
        exp_alerts:
          - exp_labels: { severity: warning, job: census }
            exp_annotations: { summary: The service keeps breaking off steps. }

  - name: a disk is full from 5m to 10m
    interval: 1m
    input_series:
      - { series: 'census_faults_total{job="census", instance="a", cause="full_disk"}', values: 0+0x4 9+9x5 54+0x10 }
    alert_rule_test:
      - { eval_time: 4m, alertname: CensusDiskFull }
      - eval_time: 5m
        alertname: CensusDiskFull
        exp_alerts:
          - exp_labels: { severity: critical, job: census, instance: a, cause: full_disk }
            exp_annotations: { summary: a has no room in the store or in TMPDIR. }
      - { eval_time: 16m, alertname: CensusDiskFull }
