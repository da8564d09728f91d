# Values for many replicas, with all that the chart offers. Add the names of your images.
tls: { secretName: census-tls }
adminToken: { secretName: census-admin }
postgresql: { secretName: census-store }

server:
  replicas: 2
  workers: 0
  resources:
    requests: { cpu: 500m, memory: 256Mi }
    limits: { memory: 2Gi }

cpuPool:
  enabled: true
  autoscaling: { enabled: true }

gpuPool:
  enabled: true
  autoscaling: { enabled: true }

monitoring:
  serviceMonitor: { enabled: true }
  alerts: { enabled: true }
  dashboard: { enabled: true }
  prometheusUrl: http://prometheus-operated.monitoring:9090
