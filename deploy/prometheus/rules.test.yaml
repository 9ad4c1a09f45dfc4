# promtool test rules deploy/prometheus/rules.test.yaml
rule_files: [../../helm/labwatt/files/rules.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="labwatt", instance="a"}', values: 1x120}
      - {series: 'labwatt_ready{instance="a"}', values: 1x120}
      - {series: 'labwatt_ready{instance="b"}', values: 0x120}
      - {series: 'labwatt_audit_failing{instance="a"}', values: 0x120}
      - {series: 'labwatt_backend_up{backend="trees"}', values: 1 0 1x118}
      - {series: 'labwatt_store_problems{task="t"}', values: 0x120}
      - {series: 'labwatt_live_version{task="t", instance="a"}', values: 1x100 2x19}
      - {series: 'labwatt_live_version{task="t", instance="b"}', values: 1x101 2x18}
      - {series: 'labwatt_requests_total{task="t"}', values: 0+1000x120}
      - {series: 'labwatt_errors_total{task="t", code="UNAVAILABLE"}', values: 0+1x120}
      - {series: 'labwatt_errors_total{task="t", code="INVALID_ARGUMENT"}', values: 0+500x120}
      - {series: 'labwatt_request_duration_seconds_bucket{task="t", le="0.5"}', values: 0+1000x120}
      - {series: 'labwatt_request_duration_seconds_bucket{task="t", le="+Inf"}', values: 0+1000x120}
      - {series: 'labwatt_predictions_total{task="t", model="m", purpose="care"}', values: 0+1000x120}
      - {series: 'labwatt_indeterminates_total{task="t", model="m", purpose="care"}', values: 0x120}
      - {series: 'labwatt_refusals_total{task="t", purpose="care"}', values: 0+10x120}
      - {series: 'labwatt_positives_total{task="t", model="m", purpose="care"}', values: 0+350x120}
      - {series: 'labwatt_training_positive_ratio{task="t", model="m"}', values: 0.3x120}
      - {series: 'labwatt_missing_values_total{task="t", field="f", purpose="care"}', values: 0+600x120}
      - {series: 'labwatt_training_missing_ratio{task="t", field="f"}', values: 0.5x120}
      - {series: 'labwatt_extreme_values_total{task="t", field="f", purpose="care"}', values: 0+10x120}
      - {series: 'labwatt_training_extreme_ratio{task="t", field="f"}', values: 0.002x120}
      # This task has too few specimens to say that it has drifted.
      - {series: 'labwatt_predictions_total{task="rare", model="m", purpose="care"}', values: 0+1x120}
      - {series: 'labwatt_positives_total{task="rare", model="m", purpose="care"}', values: 0+1x120}
      - {series: 'labwatt_training_positive_ratio{task="rare", model="m"}', values: 0.3x120}
      - {series: 'labwatt_bridge_oldest_seconds{state="incomplete"}', values: 3000x120}
      - {series: 'labwatt_bridge_queue{state="rejected"}', values: 0x120}
      - {series: 'labwatt_bridge_messages_total{outcome="rejected"}', values: 0x120}
      # This machine never had a meter.
      - {series: 'labwatt_energy_measured{instance="a"}', values: 0x120}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[2h])
        eval_time: 2h
        exp_samples: []
      - expr: round(100 * task_model:labwatt_positives:ratio_6h{task="t"})
        eval_time: 2h
        exp_samples: [{labels: '{task="t", model="m"}', value: 35}]

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="labwatt", instance="a"}', values: 0x120}
      - {series: 'labwatt_ready{instance="a"}', values: 0x120}
      - {series: 'labwatt_audit_failing{instance="a"}', values: 1x120}
      - {series: 'labwatt_shed_calls_total{instance="a", limit="calls"}', values: 0+1x120}
      - {series: 'labwatt_backend_up{backend="trees"}', values: 0x120}
      - {series: 'labwatt_store_problems{task="t"}', values: 1x120}
      - {series: 'labwatt_live_version{task="t", instance="a"}', values: 1x120}
      - {series: 'labwatt_live_version{task="t", instance="b"}', values: 2x120}
      # Not one call of this task has ever been answered.
      - {series: 'labwatt_errors_total{task="new", code="UNAVAILABLE"}', values: 0+1x120}
      - {series: 'labwatt_errors_total{task="t", code="RESOURCE_EXHAUSTED"}', values: 0+1x120}
      - {series: 'labwatt_request_duration_seconds_bucket{task="t", le="1.0"}', values: 0+900x120}
      - {series: 'labwatt_request_duration_seconds_bucket{task="t", le="5.0"}', values: 0+1000x120}
      - {series: 'labwatt_request_duration_seconds_bucket{task="t", le="+Inf"}', values: 0+1000x120}
      - {series: 'labwatt_predictions_total{task="t", model="m", purpose="care"}', values: 0+1000x120}
      - {series: 'labwatt_indeterminates_total{task="t", model="m", purpose="care"}', values: 0x120}
      - {series: 'labwatt_refusals_total{task="t", purpose="care"}', values: 0+100x120}
      - {series: 'labwatt_positives_total{task="t", model="m", purpose="care"}', values: 0+50x120}
      - {series: 'labwatt_training_positive_ratio{task="t", model="m"}', values: 0.3x120}
      - {series: 'labwatt_missing_values_total{task="t", field="f", purpose="care"}', values: 0+900x120}
      - {series: 'labwatt_training_missing_ratio{task="t", field="f"}', values: 0.5x120}
      - {series: 'labwatt_extreme_values_total{task="t", field="f", purpose="care"}', values: 0+100x120}
      - {series: 'labwatt_training_extreme_ratio{task="t", field="f"}', values: 0.002x120}
      - {series: 'labwatt_bridge_oldest_seconds{state="queued"}', values: 0+60x120}
      - {series: 'labwatt_bridge_queue{state="rejected"}', values: 1x120}
      - {series: 'labwatt_bridge_messages_total{outcome="rejected"}', values: 0x100 1x19}
      - {series: 'labwatt_energy_measured{instance="a"}', values: 1x60 0x59}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="LabwattNoGateway"}', value: 1}
          - {labels: '{alertname="LabwattTargetDown"}', value: 1}
          - {labels: '{alertname="LabwattAuditFailing"}', value: 1}
          - {labels: '{alertname="LabwattBackendDown"}', value: 1}
          - {labels: '{alertname="LabwattFaults"}', value: 1}
          - {labels: '{alertname="LabwattOverloaded"}', value: 1}
          - {labels: '{alertname="LabwattShedding"}', value: 1}
          - {labels: '{alertname="LabwattSlow"}', value: 1}
          - {labels: '{alertname="LabwattStoreProblem"}', value: 1}
          - {labels: '{alertname="LabwattVersionsDiffer"}', value: 1}
          - {labels: '{alertname="LabwattRefusals"}', value: 1}
          - {labels: '{alertname="LabwattPositiveRateDrift"}', value: 1}
          - {labels: '{alertname="LabwattMissingValuesDrift"}', value: 1}
          - {labels: '{alertname="LabwattExtremeValuesDrift"}', value: 1}
          - {labels: '{alertname="LabwattBridgeStuck"}', value: 1}
          - {labels: '{alertname="LabwattBridgeAnswersRejected"}', value: 1}
          - {labels: '{alertname="LabwattBridgeMessagesRejected"}', value: 1}
          - {labels: '{alertname="LabwattMeterLost"}', value: 1}
