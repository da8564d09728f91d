apiVersion: 1
providers:
  - name: census
    type: file
    options:
      path: /etc/grafana/dashboards
