global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  # The rules and dashboards expect this job name.
  - job_name: labwatt
    static_configs:
      - targets: ["gateway:9470", "trees:9470", "neural:9470", "vision:9470"]
