# Runs the split services on the demo's models, with Prometheus and Grafana, for a trial on one
# machine. Nothing is encrypted, so every port is published on loopback only.
#
#   docker compose -f deploy/compose.yaml up --build
name: labwatt

x-labwatt: &labwatt
  image: labwatt:demo
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *labwatt
  restart: unless-stopped
  # Options are set here and not in a command, so that an override file can change them.
  environment: &environment
    LABWATT_HOST: 0.0.0.0
    LABWATT_METRICS_PORT: "9470"
    LABWATT_INSECURE: "true"
  volumes: ["data:/data:ro"]
  depends_on:
    train: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9470/readyz')"]
    interval: 10s

services:
  train:
    <<: *labwatt
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: {EXTRAS: "[tracing,vision-training]"}
    entrypoint: [sh, -ec]
    command:
      - |
        test -d /data/demo && exit
        rm -rf /data/unfinished
        labwatt demo --train-only --out /data/unfinished
        mv /data/unfinished /data/demo
    volumes: ["data:/data"]

  trees:
    <<: *service
    command: [backend, trees, /data/demo/models]
  neural:
    <<: *service
    command: [backend, neural, /data/demo/models]
  vision:
    <<: *service
    command: [backend, vision, /data/demo/models]

  gateway:
    <<: *service
    command: [gateway, /data/demo/models]
    environment:
      <<: *environment
      LABWATT_TREES: dns:///trees:50051
      LABWATT_NEURAL: dns:///neural:50051
      LABWATT_VISION: dns:///vision:50051
      LABWATT_AUDIT_DIR: /audit
      LABWATT_HTTP_PORT: "8080"
    volumes: ["data:/data:ro", "audit:/audit"]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]

  # Ten minutes of traffic for the dashboards: docker compose -f deploy/compose.yaml run --rm load
  load:
    <<: *labwatt
    profiles: [load]
    command:
      - loadtest
      - /data/demo/urinalysis.csv
      - --task=synthetic-urinalysis
      - --rate=20
      - --duration=600
    environment:
      LABWATT_SERVER: gateway:50051
    volumes: ["data:/data:ro"]
    depends_on:
      gateway: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../helm/labwatt/files/rules.yaml:/etc/prometheus/rules.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/labwatt-service.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/labwatt.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/labwatt.yaml:ro
      - ../helm/labwatt/files/dashboards:/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  data:
  audit:
  prometheus:
