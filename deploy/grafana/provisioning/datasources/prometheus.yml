apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    isDefault: true
    # From Grafana's environment.
    url: $PROMETHEUS_URL
    jsonData:
      # The scrape interval, from which Grafana derives the window of a rate.
      timeInterval: 15s
