image:
  # Build deploy/Dockerfile, and push it to your own registry.
  repository: labwatt
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The store that `labwatt train --out` writes. Every service mounts it read-only.
models:
  # Any volume source, such as {nfs: {server: files, path: /models}}. Empty makes a claim.
  volume: {}
  size: 2Gi
  storageClass: ""
  accessModes: [ReadWriteMany]

# Each gateway writes its own files here. The claim outlives pods, and `helm uninstall` too.
audit:
  volume: {}
  size: 20Gi
  storageClass: ""
  accessModes: [ReadWriteMany]
  # 0 deletes nothing.
  retentionDays: 0
  # A Secret whose `key` keys the digests. Empty makes one beside the logs.
  keySecret: ""

# Every hop is mutual TLS. Each party has a Secret of tls.crt, tls.key and ca.crt.
tls:
  # Makes an authority, and a certificate for each party that has no Secret named below.
  generate: true
  days: 1095
  # Further names and addresses by which callers reach the gateway and the bridge.
  extraNames: []
  extraAddresses: []
  # Your own Secrets, from one authority. A certificate's common name must be its key here.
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
    limits: {memory: 1Gi}
  # Besides the bridge and Prometheus. Leave out `tasks` to allow all of them.
  callers:
    - {name: client, certificate: client}
  # Headless lets a client balance across replicas by itself.
  service: {type: Headless, annotations: {}}
  # NetworkPolicy peers that may call it.
  from:
    - podSelector: {matchLabels: {labwatt/client: "true"}}
  # Further options, such as LABWATT_POLL_SECONDS.
  env: {}
  # Added to the pod's spec: nodeSelector, tolerations, affinity and the like.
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
    # The device plugin's resource, such as npu.intel.com/accel. Each replica asks for one.
    npuResource: ""
    env: {}
    pod: {}

bridge:
  enabled: false
  # The text of its TOML file. Its own ca.crt, tls.crt and tls.key are in /etc/labwatt/tls.
  config: ""
  # A Secret to mount at /etc/labwatt/lis, for a destination with another authority.
  lisSecret: ""
  size: 5Gi
  storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # The LIS's certificates. Prometheus is added.
  callers:
    - {name: client, certificate: client}
  service: {type: ClusterIP, annotations: {}}
  # NetworkPolicy peers that may send to it, and egress rules that reach the LIS.
  from:
    - podSelector: {matchLabels: {labwatt/client: "true"}}
  egress: []
  env: {}
  pod: {}

# Reads RAPL on every node. It runs as root, with no capability.
meter:
  enabled: true
  # The only host folders that it sees, read-only. On a node without them, such as a virtual
  # machine, its pod does not start and receipts are estimates. For an hwmon sensor, list
  # /sys/class/hwmon and the sensor's device, such as /sys/devices/platform/i2c.
  sysfsPaths: [/sys/class/powercap, /sys/devices/virtual/powercap]
  # One whose Pod Security level is `privileged`, if the release's own is not.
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
  # ServiceMonitors and rules are made where the Prometheus operator is installed.
  enabled: true
  # What your Prometheus selects them by, such as {release: kube-prometheus-stack}.
  labels: {}
  # What Grafana's sidecar selects dashboards by.
  dashboardLabels: {grafana_dashboard: "1"}
  # NetworkPolicy peers that may scrape.
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
