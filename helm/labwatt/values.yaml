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
  # If this is empty, a new claim is ReadWriteOnce, which any storage class offers, and a claim that
  # exists stays as it is. The pods that mount a ReadWriteOnce claim are kept on one node. To spread
  # them, give this claim and the audit log's [ReadWriteMany], with a storage class that has it.
  accessModes: []

# The audit log. Each gateway writes its own files, and the claim outlives `helm uninstall`.
audit:
  volume: {}
  size: 20Gi
  storageClass: ""
  accessModes: []
  # Audit files are deleted after this many days. With 0, they are kept for good.
  retentionDays: 0
  # This names a Secret whose `key` entry is the key of the log's digests. If it is empty, a key is
  # made and kept beside the logs.
  keySecret: ""

# This is the text of the value mapping, which docs/mapping.md describes. The gateway uses it for
# FHIR, and the bridge does if its own file has `mapping = "mapping.toml"`.
mapping: ""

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
  # Unless you give `min`, it is 2, or 1 for pods that a ReadWriteOnce claim keeps on one node. The
  # same goes for each backend.
  replicas: {max: 10}
  resources:
    requests: {cpu: 500m, memory: 192Mi}
    # This allows for the 64 MiB of requests that a gateway takes on at once, and for one shadow.
    limits: {memory: 1536Mi}
  # Each shadow is stopped if it holds more than this. Add as much to the limit above for each
  # further task that has a shadow.
  shadowMemoryMb: 512
  # Give a port, such as 8080, to serve REST and FHIR too, with gRPC's TLS, callers and peers.
  httpPort: 0
  # Give a power, such as 5W, to hold each replica and the work that it sends to backends within it.
  powerBudget: ""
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
  # This is merged over the pod's spec, for a nodeSelector, tolerations, a securityContext and the
  # like.
  pod: {}

backends:
  trees:
    enabled: true
    replicas: {max: 10}
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
    env: {}
    pod: {}
  neural:
    enabled: true
    replicas: {max: 10}
    resources:
      requests: {cpu: 250m, memory: 128Mi}
      limits: {memory: 1Gi}
    env: {}
    pod: {}
  vision:
    enabled: true
    replicas: {max: 10}
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {memory: 2Gi}
    # To use an NPU, name its device plugin's resource, such as npu.intel.com/accel. Each replica
    # asks for one.
    npuResource: ""
    # The NPU's device belongs to the group `render`. Give the id that `getent group render` shows
    # on the nodes.
    npuGroup: 0
    env: {}
    pod: {}

bridge:
  enabled: false
  # This is the text of the bridge's TOML file, which docs/hl7.md describes. The bridge's own
  # ca.crt, tls.crt and tls.key are in /etc/labwatt/tls.
  config: ""
  # By default an upgrade that changes `config` or `mapping` restarts the bridge. If this is true,
  # you reload it instead, which keeps the LIS connected and survives a mistake in the file.
  reloadByHand: false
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
  # These are the only host folders that the meter sees, and they are read-only. Every node has them,
  # and they hold RAPL and any hwmon sensor. If all your nodes have RAPL, /sys/class/powercap and
  # /sys/devices/virtual/powercap are enough. The pod cannot start on a node that lacks one.
  sysfsPaths: [/sys/class, /sys/devices]
  # If the release's namespace does not have the Pod Security level `privileged`, name one that
  # does.
  namespace: ""
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 256Mi}
  env: {}
  pod: {}

# The gateway, the backends and the bridge send traces, as docs/tracing.md describes.
tracing:
  # Give the collector's URL, such as http://collector.monitoring:4318, to turn tracing on.
  endpoint: ""
  # Set any other OTEL_* variable here, such as OTEL_TRACES_SAMPLER.
  env: {}
  # This names a Secret whose entries become variables, such as OTEL_EXPORTER_OTLP_HEADERS.
  envSecret: ""
  # These NetworkPolicy rules let the pods reach the collector.
  egress:
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 4317}, {port: 4318}]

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
