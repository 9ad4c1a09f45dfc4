# promtool test rules deploy/prometheus/upkeep.test.yaml
rule_files: [../../helm/labwatt/files/rules.yaml]
evaluation_interval: 5m

# A test's clock starts at the Unix time 0.
tests:
  - name: a certificate that expires within 30 days, but not one that is young or renewed
    interval: 5m
    input_series:
      - {series: 'labwatt_certificate_start_timestamp_seconds{file="old"}', values: -30000000x24}
      - {series: 'labwatt_certificate_expiry_timestamp_seconds{file="old"}', values: 2500000x24}
      - {series: 'labwatt_certificate_start_timestamp_seconds{file="expired"}', values: -90000x24}
      - {series: 'labwatt_certificate_expiry_timestamp_seconds{file="expired"}', values: -100x24}
      - {series: 'labwatt_certificate_start_timestamp_seconds{file="far"}', values: -30000000x24}
      - {series: 'labwatt_certificate_expiry_timestamp_seconds{file="far"}', values: 2700000x24}
      # This one lasts a day, and has half of that left.
      - {series: 'labwatt_certificate_start_timestamp_seconds{file="daily"}', values: -36000x24}
      - {series: 'labwatt_certificate_expiry_timestamp_seconds{file="daily"}', values: 50400x24}
      - {series: 'labwatt_certificate_start_timestamp_seconds{file="renewed"}', values: -30000000x12 3600x11}
      - {series: 'labwatt_certificate_expiry_timestamp_seconds{file="renewed"}', values: 90000x12 30000000x11}
    promql_expr_test:
      - expr: count by (file) (ALERTS{alertname="LabwattCertificateExpiring", alertstate="firing"})
        eval_time: 2h
        exp_samples: [{labels: '{file="old"}', value: 1}, {labels: '{file="expired"}', value: 1}]

  - name: a disk that is nearly full or filling fast, but not one that is steady or roomy
    interval: 5m
    input_series:
      - {series: 'labwatt_disk_size_bytes{instance="full"}', values: 10000x24}
      - {series: 'labwatt_disk_free_bytes{instance="full"}', values: 400x24}
      - {series: 'labwatt_disk_size_bytes{instance="filling"}', values: 10000x24}
      - {series: 'labwatt_disk_free_bytes{instance="filling"}', values: 3000-3x24}
      - {series: 'labwatt_disk_size_bytes{instance="slow"}', values: 10000x24}
      - {series: 'labwatt_disk_free_bytes{instance="slow"}', values: 3000-2x24}
      - {series: 'labwatt_disk_size_bytes{instance="load test"}', values: 10000x24}
      - {series: 'labwatt_disk_free_bytes{instance="load test"}', values: 9000-50x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="LabwattDiskFilling", alertstate="firing"})
        eval_time: 2h
        exp_samples: [{labels: '{instance="full"}', value: 1}, {labels: '{instance="filling"}', value: 1}]

  - name: a bridge that stays in trouble, but not one whose operator acts at once
    interval: 5m
    input_series:
      - {series: 'labwatt_ready', values: 1x24}
      - {series: 'labwatt_bridge_config_ok{instance="left"}', values: 0x24}
      - {series: 'labwatt_bridge_held{instance="left"}', values: 1x24}
      - {series: 'labwatt_bridge_oldest_seconds{instance="left", state="unaudited"}', values: 0+300x24}
      - {series: 'labwatt_bridge_config_ok{instance="tended"}', values: 1 0 1x22}
      - {series: 'labwatt_bridge_held{instance="tended"}', values: 1x4 0x19}
      - {series: 'labwatt_bridge_oldest_seconds{instance="tended", state="unaudited"}', values: 0+300x2 0x21}
    promql_expr_test:
      - expr: group by (alertname, instance) (count_over_time(ALERTS{alertstate="firing"}[2h]))
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="LabwattBridgeReloadFailed", instance="left"}', value: 1}
          - {labels: '{alertname="LabwattBridgeHeld", instance="left"}', value: 1}
          - {labels: '{alertname="LabwattBridgeUnaudited", instance="left"}', value: 1}

  - name: a power budget that is exceeded, but not one that holds
    interval: 5m
    input_series:
      - {series: 'labwatt_ready', values: 1x24}
      - {series: 'labwatt_power_budget_watts{instance="over"}', values: 5x24}
      - {series: 'labwatt_power_average_watts{instance="over", source="rapl"}', values: 6x24}
      - {series: 'labwatt_power_budget_watts{instance="within"}', values: 5x24}
      - {series: 'labwatt_power_average_watts{instance="within", source="rapl"}', values: 5.2x24}
    promql_expr_test:
      - expr: group by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples: [{labels: '{alertname="LabwattOverPowerBudget", instance="over"}', value: 1}]

  - name: calls that a budget sheds are no overload, but those shed beside them are
    interval: 1m
    input_series:
      - {series: 'labwatt_power_held_calls_total{action="shed"}', values: 0+10x120}
      - {series: 'labwatt_errors_total{task="t", code="RESOURCE_EXHAUSTED"}', values: 0+10x60 620+20x59}
    promql_expr_test:
      - expr: count(ALERTS{alertname="LabwattOverloaded"})
        eval_time: 1h
        exp_samples: []
      - expr: count(ALERTS{alertname="LabwattOverloaded", alertstate="firing"})
        eval_time: 2h
        exp_samples: [{labels: '{}', value: 1}]
