image:
  # Build deploy/Dockerfile, and push it to your own registry.
  repository: labwatt
  # An empty tag means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The store that `labwatt train --out` writes. Every service mounts it read-only.
models:
  # This can be any volume source, such as {nfs: {server: files, path: /models}}. If it is empty,
  # the chart makes a PersistentVolumeClaim from the three values below.
  volume: {}
  size: 2Gi
  storageClass: ""
  accessModes: [ReadWriteMany]

# The audit log. Each gateway writes its own files, and the claim outlives `helm uninstall`.
audit:
  volume: {}
  size: 20Gi
  storageClass: ""
  accessModes: [ReadWriteMany]
  # Audit files are deleted after this many days. With 0, they are kept for good.
  retentionDays: 0
  # This names a Secret whose `key` entry is the key of the log's digests. If it is empty, a key is
  # made and kept beside the logs.
  keySecret: ""

# Every connection uses mutual TLS. Each component has a Secret of tls.crt, tls.key and ca.crt.
tls:
  # If true, the chart makes a certificate authority, and a certificate for each component that has
  # no Secret named below.
  generate: true
  days: 1095
  # Add any other DNS names and IP addresses by which callers reach the gateway and the bridge.
  extraNames: []
  extraAddresses: []
  # To use your own certificates, name their Secrets here. They must come from one authority, and
  # each one's common name must be its key in this list.
  secrets:
    gateway: ""
    backend: ""
    meter: ""
    bridge: ""
    prometheus: ""
    client: ""

gateway:
  replicas: {min: 2, max: 10}
  resources:
    requests: {cpu: 500m, memory: 192Mi}
    # This allows for the 64 MiB of requests that a gateway takes on at once.
    limits: {memory: 1Gi}
  # These may call the gateway, besides the bridge and Prometheus. A caller with no `tasks` may use
  # every task.
  callers:
    - {name: client, certificate: client}
  # A headless Service lets a client balance its calls across the replicas by itself.
  service: {type: Headless, annotations: {}}
  # These NetworkPolicy peers may call the gateway.
  from:
    - podSelector: {matchLabels: {labwatt/client: "true"}}
  # Set any other option here as an environment variable, such as LABWATT_POLL_SECONDS.
  env: {}
  # This is added to the pod's spec, for a nodeSelector, tolerations, affinity and the like.
  pod: {}

backends:
  trees:
    enabled: true
    replicas: {min: 2, max: 10}
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
    env: {}
    pod: {}
  neural:
    enabled: true
    replicas: {min: 2, max: 10}
    resources:
      requests: {cpu: 250m, memory: 128Mi}
      limits: {memory: 1Gi}
    env: {}
    pod: {}
  vision:
    enabled: true
    replicas: {min: 2, max: 10}
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {memory: 2Gi}
    # To use an NPU, name its device plugin's resource, such as npu.intel.com/accel. Each replica
    # asks for one.
    npuResource: ""
    env: {}
    pod: {}

bridge:
  enabled: false
  # This is the text of the bridge's TOML file, which docs/hl7.md describes. The bridge's own
  # ca.crt, tls.crt and tls.key are in /etc/labwatt/tls.
  config: ""
  # If the LIS uses another certificate authority, name a Secret to mount at /etc/labwatt/lis.
  lisSecret: ""
  size: 5Gi
  storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # List the LIS's certificates here. The chart adds Prometheus.
  callers:
    - {name: client, certificate: client}
  service: {type: ClusterIP, annotations: {}}
  # `from` lists the NetworkPolicy peers that may send to the bridge, and `egress` the rules that
  # let it reach the LIS.
  from:
    - podSelector: {matchLabels: {labwatt/client: "true"}}
  egress: []
  env: {}
  pod: {}

# The meter reads RAPL on every node. It runs as root, with no capabilities.
meter:
  enabled: true
  # These are the only host folders that the meter sees, and they are read-only. On a node without
  # them, such as a virtual machine, its pod does not start and receipts are estimates. For an hwmon
  # sensor, list /sys/class/hwmon and the sensor's device, such as /sys/devices/platform/i2c.
  sysfsPaths: [/sys/class/powercap, /sys/devices/virtual/powercap]
  # If the release's namespace does not have the Pod Security level `privileged`, name one that
  # does.
  namespace: ""
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 256Mi}
  env: {}
  pod: {}

autoscaling:
  enabled: true
  cpuPercent: 70

networkPolicy:
  enabled: true

monitoring:
  # The chart makes ServiceMonitors and rules only if the Prometheus operator is installed.
  enabled: true
  # Your Prometheus selects them by these labels, such as {release: kube-prometheus-stack}.
  labels: {}
  # Grafana's sidecar selects the dashboards by these labels.
  dashboardLabels: {grafana_dashboard: "1"}
  # These NetworkPolicy peers may scrape the metrics.
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
