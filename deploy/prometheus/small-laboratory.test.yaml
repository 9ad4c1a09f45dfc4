# promtool test rules deploy/prometheus/small-laboratory.test.yaml
# The alerts on models, at about 50 specimens a day. That is one every 30 minutes.
rule_files: [../../helm/labwatt/files/rules.yaml]
evaluation_interval: 30m
# At this interval, a recorded value is stale by the next round.
group_eval_order: [labwatt-recording, labwatt-models]

tests:
  - name: an ordinary week raises nothing
    interval: 30m
    input_series:
      - {series: 'labwatt_ready', values: 1x384}
      - {series: 'labwatt_live_version{task="t"}', values: 1x384}
      - {series: 'labwatt_predictions_total{task="t", model="m", purpose="care"}', values: 0+0.7x384}
      - {series: 'labwatt_positives_total{task="t", model="m", purpose="care"}', values: 0+0.28x384}
      - {series: 'labwatt_training_positive_ratio{task="t", model="m"}', values: 0.3x384}
      # Three in ten answers are in the grey zone, and their gaps count like any other's.
      - {series: 'labwatt_indeterminates_total{task="t", model="m", purpose="care"}', values: 0+0.3x384}
      - {series: 'labwatt_refusals_total{task="t", purpose="care"}', values: 0+0.03x384}
      - {series: 'labwatt_missing_values_total{task="t", field="f", purpose="care"}', values: 0+0.7x384}
      - {series: 'labwatt_training_missing_ratio{task="t", field="f"}', values: 0.7x384}
      - {series: 'labwatt_extreme_values_total{task="t", field="f", purpose="care"}', values: 0+0.02x384}
      - {series: 'labwatt_training_extreme_ratio{task="t", field="f"}', values: 0.002x384}
      # A load test sends one positive specimen and one bad one, again and again.
      - {series: 'labwatt_predictions_total{task="t", model="m", purpose="load test"}', values: 0x300 9000x83}
      - {series: 'labwatt_positives_total{task="t", model="m", purpose="load test"}', values: 0x300 9000x83}
      - {series: 'labwatt_refusals_total{task="t", purpose="load test"}', values: 0x300 9000x83}
      # Where the gateway judges a task's fields, its verdict stands and the counters have no say.
      - {series: 'labwatt_predictions_total{task="table", model="m", purpose="care"}', values: 0+1x384}
      - {series: 'labwatt_indeterminates_total{task="table", model="m", purpose="care"}', values: 0x384}
      - {series: 'labwatt_missing_values_total{task="table", field="f", purpose="care"}', values: 0+0.5x384}
      - {series: 'labwatt_training_missing_ratio{task="table", field="f"}', values: 0.29x384}
      - {series: 'labwatt_extreme_values_total{task="table", field="f", purpose="care"}', values: 0+0.06x384}
      - {series: 'labwatt_training_extreme_ratio{task="table", field="f"}', values: 0x384}
      - {series: 'labwatt_drift_specimens{task="table"}', values: 0+1x384}
      - {series: 'labwatt_drift_score{task="table", field="f", change="higher"}', values: 0.9x384}
      - {series: 'labwatt_drift_score{task="table", field="f", change="more_gaps"}', values: 0.9x384}
      - {series: 'labwatt_shadow_version{task="t"}', values: 2x384}
      - {series: 'labwatt_shadow_specimens_total{task="t", outcome="scored"}', values: 0+1x384}
      - {series: 'labwatt_shadow_specimens_total{task="t", outcome="dropped"}', values: 0 1x383}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[8d])
        eval_time: 8d
        exp_samples: []

  - name: each drift raises its alert within five days
    interval: 30m
    input_series:
      - {series: 'labwatt_ready', values: 1x240}
      - {series: 'labwatt_live_version{task="series"}', values: 1x240}
      - {series: 'labwatt_predictions_total{task="series", model="m", purpose="care"}', values: 0+1x240}
      - {series: 'labwatt_indeterminates_total{task="series", model="m", purpose="care"}', values: 0x240}
      - {series: 'labwatt_positives_total{task="series", model="m", purpose="care"}', values: 0+0.5x240}
      - {series: 'labwatt_training_positive_ratio{task="series", model="m"}', values: 0.3x240}
      - {series: 'labwatt_refusals_total{task="series", purpose="care"}', values: 0+0.3x240}
      - {series: 'labwatt_missing_values_total{task="series", field="f", purpose="care"}', values: 0+0.4x240}
      - {series: 'labwatt_training_missing_ratio{task="series", field="f"}', values: 0.1x240}
      - {series: 'labwatt_extreme_values_total{task="series", field="f", purpose="care"}', values: 0+0.1x240}
      - {series: 'labwatt_training_extreme_ratio{task="series", field="f"}', values: 0.002x240}
      - {series: 'labwatt_drift_specimens{task="uti"}', values: 0+1x240}
      # One replica has yet to judge again, and the other's score has dipped in the last hours.
      - {series: 'labwatt_drift_score{task="uti", field="WBC", change="higher", instance="a"}', values: 0.9x240}
      - {series: 'labwatt_drift_score{task="uti", field="WBC", change="higher", instance="b"}', values: 0x200 1x30 0.9x8}
      - {series: 'labwatt_drift_score{task="uti", field="CRP", change="more_gaps"}', values: 0x200 1.4x39}
      - {series: 'labwatt_shadow_version{task="uti"}', values: 2x240}
      - {series: 'labwatt_shadow_specimens_total{task="uti", outcome="scored"}', values: 0+0.8x240}
      - {series: 'labwatt_shadow_specimens_total{task="uti", outcome="failed"}', values: 0+0.2x240}
    promql_expr_test:
      - expr: count by (alertname, task, field) (ALERTS{alertstate="firing"})
        eval_time: 5d
        exp_samples:
          - {labels: '{alertname="LabwattFieldDrift", task="uti", field="WBC"}', value: 1}
          - {labels: '{alertname="LabwattMissingValuesDrift", task="uti", field="CRP"}', value: 1}
          - {labels: '{alertname="LabwattShadowUnscored", task="uti"}', value: 1}
          - {labels: '{alertname="LabwattRefusals", task="series"}', value: 1}
          - {labels: '{alertname="LabwattPositiveRateDrift", task="series"}', value: 1}
          - {labels: '{alertname="LabwattMissingValuesDrift", task="series", field="f"}', value: 1}
          - {labels: '{alertname="LabwattExtremeValuesDrift", task="series", field="f"}', value: 1}

  - name: a new version with another cutoff is not judged by the old one's answers
    interval: 30m
    input_series:
      - {series: 'labwatt_ready', values: 1x400}
      - {series: 'labwatt_live_version{task="t"}', values: 1x350 2x49}
      - {series: 'labwatt_predictions_total{task="t", model="m", purpose="care"}', values: 0+1x400}
      - {series: 'labwatt_indeterminates_total{task="t", model="m", purpose="care"}', values: 0x400}
      - {series: 'labwatt_positives_total{task="t", model="m", purpose="care"}', values: 0+0.2x350 70.6+0.6x49}
      - {series: 'labwatt_training_positive_ratio{task="t", model="m"}', values: 0.2x350 0.6x49}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[9d])
        eval_time: 200h
        exp_samples: []

  - name: 200 refusals in a first batch of 300 raise the alert
    interval: 30m
    input_series:
      - {series: 'labwatt_ready', values: 1x4}
      - {series: 'labwatt_predictions_total{task="t", model="m", purpose="care"}', values: 0 100x3}
      - {series: 'labwatt_indeterminates_total{task="t", model="m", purpose="care"}', values: 0x4}
      - {series: 'labwatt_refusals_total{task="t", purpose="care"}', values: 0 200x3}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: [{labels: '{alertname="LabwattRefusals"}', value: 1}]
