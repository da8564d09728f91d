# docs/how-to/deployment.md has examples. The chart makes no Secret: each `secretName` names one of yours.

image:
  # Required: where you pushed the target `server` of docker/Dockerfile.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

tls:
  # With the keys tls.crt and tls.key.
  secretName: ""
  # Also require client certificates that the Secret's ca.crt signed.
  requireClientCertificate: false

adminToken:
  # The secret of the token `admin`, of 32 characters or more.
  secretName: ""
  key: token

# Serve without TLS or without a token. With no token, whoever reaches the server is its administrator.
insecure: false

postgresql:
  # The store's postgresql:// URL. Without it, there is one server with SQLite on a volume.
  secretName: ""
  key: url

sqlite:
  size: 20Gi
  # By default, the cluster's.
  storageClassName: ""
  # A claim of yours, in place of the chart's.
  existingClaim: ""

# Further options of censusd for every replica, such as `job-memory: 4096` or `public-read: true`.
options:
  log-format: json

# Seconds for running steps to finish when a pod stops.
drainTimeout: 60

# The replicas behind the Service.
server:
  replicas: 1
  # In each replica. With 0 they only serve the API, and the pools do the work.
  workers: 2
  # A scan may take twice --job-memory, so allow 5 GiB for each worker.
  resources:
    requests: { cpu: 2, memory: 2Gi }
    limits: { memory: 10Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Replicas that only work. Both pools need PostgreSQL.
cpuPool:
  enabled: false
  replicas: 2
  workers: 4
  resources:
    requests: { cpu: 4, memory: 4Gi }
    limits: { memory: 20Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Takes the place of `replicas`. It needs KEDA, and the ServiceMonitor.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 8
    # Waiting tasks that call for one replica.
    backlogPerReplica: 200

gpuPool:
  enabled: false
  image:
    # Required for this pool: where you pushed the target `server-cuda`.
    repository: ""
    tag: ""
  replicas: 1
  workersPerGpu: 2
  # CUDA takes 3 GiB more for each worker.
  resources:
    requests: { cpu: 2, memory: 8Gi }
    limits: { memory: 16Gi, nvidia.com/gpu: 1 }
  runtimeClassName: ""
  nodeSelector: {}
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
  affinity: {}
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 4
    backlogPerReplica: 200

# For every pod: PostgreSQL's certificate authority, say, or packages for --python-path.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}

service:
  type: ClusterIP
  annotations: {}

# Each list holds a NetworkPolicy's peers, and an empty one admits nobody.
networkPolicy:
  enabled: true
  # May call gRPC and see the pages. Add an ingress controller's namespace, or an ipBlock.
  clients:
    - podSelector: {}
  # May read /metrics, which asks for no token.
  scrapers:
    - podSelector: {}
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
  # All that a replica may connect to, besides DNS.
  postgresql:
    port: 5432
    peers:
      - namespaceSelector: {}
      - ipBlock: { cidr: 0.0.0.0/0 }

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 15s
  alerts:
    enabled: false
  # For both, if your Prometheus selects them by label.
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: { grafana_dashboard: "1" }
  # Where KEDA asks for the backlog.
  prometheusUrl: ""
