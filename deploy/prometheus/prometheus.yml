# Scrapes the replicas in targets.yml, and evaluates the alerts. See docs/how-to/monitoring.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job is one store: the alerts and the dashboard sum over a job's replicas.
  - job_name: census
    file_sd_configs:
      - files: [targets.yml]
