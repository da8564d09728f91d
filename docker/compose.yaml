# A server, Prometheus and Grafana for one machine. See docs/how-to/deployment.md.
name: census

services:
  census:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: server
    environment:
      CENSUS_ADMIN_TOKEN_FILE: /run/secrets/admin-token
      # There is no TLS, so every port below is published on loopback only.
      CENSUS_INSECURE: "true"
      CENSUS_METRICS: 0.0.0.0:7413
    secrets: [admin-token]
    ports: ["127.0.0.1:7410:7410", "127.0.0.1:7411:7411"]
    volumes: ["census:/var/lib/census"]
    # Reaps the jobs of a worker that died.
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The server drains for 10 s, and is gone 5 s later.
    stop_grace_period: 20s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    configs:
      - { source: targets, target: /etc/prometheus/targets.yml }
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../deploy/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../deploy/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/census.json
      # Anyone may look, and nobody can sign in with Grafana's default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

configs:
  targets:
    content: |
      - targets: ["census:7413"]

secrets:
  admin-token:
    environment: CENSUS_ADMIN_TOKEN

volumes:
  census:
  prometheus:
