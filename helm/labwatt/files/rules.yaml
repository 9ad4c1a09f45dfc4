groups:
  - name: labwatt-recording
    rules:
      - record: task:labwatt_requests:rate5m
        expr: sum by (task) (rate(labwatt_requests_total[5m]))
      - record: task:labwatt_faults:rate5m
        expr: sum by (task) (rate(labwatt_errors_total{code=~"UNAVAILABLE|INTERNAL|DEADLINE_EXCEEDED"}[5m]))
      - record: task:labwatt_faults:ratio_rate5m
        expr: >-
          task:labwatt_faults:rate5m
          / (task:labwatt_faults:rate5m + (task:labwatt_requests:rate5m or 0 * task:labwatt_faults:rate5m))
      - record: task:labwatt_request_duration_seconds:p99_5m
        expr: histogram_quantile(0.99, sum by (task, le) (rate(labwatt_request_duration_seconds_bucket[5m])))
      # A laboratory's specimens come slowly, so shares are taken over hours. They are of calls for
      # care alone, since load tests and verifications send other specimens.
      - record: task_model:labwatt_predictions:increase6h
        expr: sum by (task, model) (increase(labwatt_predictions_total{purpose="care"}[6h]))
      - record: task_model:labwatt_positives:increase6h
        expr: sum by (task, model) (increase(labwatt_positives_total{purpose="care"}[6h]))
      - record: task:labwatt_predictions:increase6h
        expr: sum by (task) (task_model:labwatt_predictions:increase6h)
      - record: task:labwatt_indeterminates:increase6h
        expr: sum by (task) (increase(labwatt_indeterminates_total{purpose="care"}[6h]))
      - record: task:labwatt_scored:increase6h
        expr: task:labwatt_predictions:increase6h + task:labwatt_indeterminates:increase6h
      - record: task:labwatt_refusals:increase6h
        expr: sum by (task) (increase(labwatt_refusals_total{purpose="care"}[6h]))
      - record: task_field:labwatt_missing_values:increase6h
        expr: sum by (task, field) (increase(labwatt_missing_values_total{purpose="care"}[6h]))
      - record: task_field:labwatt_extreme_values:increase6h
        expr: sum by (task, field) (increase(labwatt_extreme_values_total{purpose="care"}[6h]))
      - record: task:labwatt_refusals:ratio_6h
        expr: task:labwatt_refusals:increase6h / (task:labwatt_refusals:increase6h + task:labwatt_scored:increase6h)
      - record: task_model:labwatt_positives:ratio_6h
        expr: >-
          task_model:labwatt_positives:increase6h / (task_model:labwatt_predictions:increase6h > 0)
          and on (task, model) labwatt_training_positive_ratio
      - record: task_field:labwatt_missing_values:ratio_6h
        expr: task_field:labwatt_missing_values:increase6h / on (task) group_left () (task:labwatt_scored:increase6h > 0)
      - record: task_field:labwatt_extreme_values:ratio_6h
        expr: task_field:labwatt_extreme_values:increase6h / on (task) group_left () (task:labwatt_scored:increase6h > 0)
      # A small laboratory needs a day, or a week. Adding up the sums above reads far fewer samples
      # than the counters hold, and is at most six hours behind.
      - record: task:labwatt_refusals:increase1d
        expr: sum_over_time(task:labwatt_refusals:increase6h[1d:6h])
      - record: task:labwatt_refusals:ratio_1d
        expr: >-
          task:labwatt_refusals:increase1d
          / (task:labwatt_refusals:increase1d + sum_over_time(task:labwatt_scored:increase6h[1d:6h]))
      # A week that began under another version cannot be set beside this one's training.
      - record: task:labwatt_scored:increase1w
        expr: >-
          sum_over_time(task:labwatt_scored:increase6h[1w:6h])
          unless max by (task) (labwatt_live_version) != max by (task) (labwatt_live_version offset 1w)
      - record: task_model:labwatt_positives:ratio_1w
        expr: >-
          sum_over_time(task_model:labwatt_positives:increase6h[1w:6h])
          / (sum_over_time(task_model:labwatt_predictions:increase6h[1w:6h]) >= 200)
          and on (task) task:labwatt_scored:increase1w
      - record: task_field:labwatt_missing_values:ratio_1w
        expr: >-
          sum_over_time(task_field:labwatt_missing_values:increase6h[1w:6h])
          / on (task) group_left () (task:labwatt_scored:increase1w >= 200)
      - record: task_field:labwatt_extreme_values:ratio_1w
        expr: >-
          sum_over_time(task_field:labwatt_extreme_values:increase6h[1w:6h])
          / on (task) group_left () (task:labwatt_scored:increase1w >= 200)
      # Gateways judge a table's fields themselves, by the same rule and counts as `labwatt review`.
      - record: task_field_change:labwatt_drift_score:max
        expr: max by (task, field, change) (labwatt_drift_score)
      - record: task:labwatt_bridge_silence_seconds:min
        expr: min by (task) (time() - labwatt_bridge_last_result_timestamp_seconds)

  - name: labwatt-service
    rules:
      - alert: LabwattNoGateway
        expr: absent(labwatt_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway is ready, so nothing is answered.
          description: >-
            Read the gateway's log, or run `labwatt status`, which names the cause. A gateway is ready
            once it has loaded a task and can write its audit log, so check the models and audit
            volumes first. The bridge keeps what it receives meanwhile.
      - alert: LabwattTargetDown
        expr: up{job="labwatt"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: >-
            If the process has ended, the last line of its log says why. If it runs, check that
            Prometheus's certificate is current and in the callers file, and that the network policy
            admits Prometheus.
      - alert: LabwattAuditFailing
        expr: labwatt_audit_failing == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log, and so gives no answer."
          description: >-
            Enlarge the audit volume or mend its permissions. The gateway recovers by itself within a
            second or two. Do not delete audit files for space unless they are archived.
      - alert: LabwattBackendDown
        expr: min by (backend) (labwatt_backend_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A gateway reaches no replica of the {{ $labels.backend }} backend.
          description: >-
            Calls routed to its models fail with UNAVAILABLE, unless they allow a fallback. Check that
            it runs, was not killed for memory, and has a current certificate. It is used again as
            soon as it answers.
      - alert: LabwattFaults
        expr: task:labwatt_faults:ratio_rate5m > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of the calls for {{ $labels.task }} fail through no fault of the caller.
          description: >-
            The gateway logs each as "Call failed", with its request id and the problem. UNAVAILABLE
            points to a backend or the audit log, and DEADLINE_EXCEEDED to load. For INTERNAL after a
            promotion, roll back with `labwatt promote DIR TASK previous`.
      # A power budget sheds calls with the same code, and on purpose.
      - alert: LabwattOverloaded
        expr: >-
          sum by (task) (rate(labwatt_errors_total{code="RESOURCE_EXHAUSTED"}[5m])) > 0
          unless on () sum(rate(labwatt_errors_total{code="RESOURCE_EXHAUSTED"}[5m]))
          < 1.05 * sum(rate(labwatt_power_held_calls_total{action="shed"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls for {{ $labels.task }} are being shed.
          description: >-
            A queue is full, or callers send more than one call may hold. If CPU is high, raise the
            most replicas, or have callers send batches, which cost far less for each specimen.
      - alert: LabwattShedding
        expr: sum by (instance, limit) (rate(labwatt_shed_calls_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The server {{ $labels.instance }} is refusing calls at its {{ $labels.limit }} limit.
          description: >-
            Callers send more at once than a replica takes on. Raise the most replicas, or have
            callers keep fewer calls under way. For the limit on time, check their network.
      - alert: LabwattSlow
        expr: task:labwatt_request_duration_seconds:p99_5m > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One call in a hundred for {{ $labels.task }} takes over a second.
          description: >-
            The gateway's `Slow call` log lines name the calls, and the service dashboard has the
            latency by stage. A slow `run` needs more replicas of the backend.
            A slow `read` means large calls, and a slow `conclude` a slow audit volume.
      - alert: LabwattStoreProblem
        expr: max by (task) (labwatt_store_problems) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The store has a version or model of {{ $labels.task }} that cannot be served.
          description: >-
            The last good version serves on. `labwatt status` names the file. Copy the version again
            if it is half-copied or damaged, or promote another.
      - alert: LabwattVersionsDiffer
        expr: max by (task) (labwatt_live_version) != min by (task) (labwatt_live_version)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Gateways serve different versions of {{ $labels.task }}.
          description: >-
            A specimen's answer now depends on which replica it reaches. Run `labwatt status` against
            the one that lags, and check that all of them mount the same store.
      # A certificate that is renewed for you, with a third of a short life left, raises nothing.
      - alert: LabwattCertificateExpiring
        expr: >-
          labwatt_certificate_expiry_timestamp_seconds - time() < 30 * 86400
          < (labwatt_certificate_expiry_timestamp_seconds - labwatt_certificate_start_timestamp_seconds) / 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The certificate {{ $labels.subject }} of {{ $labels.instance }} expires soon, or has expired.
          description: >-
            Connections that rest on it fail once it has. Replace {{ $labels.file }}, which takes
            effect without a restart. `helm upgrade` renews the certificates that the chart made, and
            callers must then fetch theirs again.
      - alert: LabwattDiskFilling
        expr: >-
          labwatt_disk_free_bytes / labwatt_disk_size_bytes < 0.05
          or (labwatt_disk_free_bytes / labwatt_disk_size_bytes < 0.4
            and predict_linear(labwatt_disk_free_bytes[1d], 4 * 86400) < 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.use }} disk of {{ $labels.instance }} is nearly full, or will be within four days.
          description: >-
            A gateway gives no answer that it cannot audit, and the bridge takes no message that it
            cannot store. Enlarge the volume, or archive old audit files and set
            --audit-retention-days, or lower the bridge's `keep_days`.

  - name: labwatt-models
    rules:
      - alert: LabwattRefusals
        expr: >-
          (task:labwatt_refusals:ratio_6h > 0.05 and task:labwatt_refusals:increase6h >= 10)
          or (task:labwatt_refusals:ratio_1d > 0.05 and task:labwatt_refusals:increase1d >= 10
            and task:labwatt_scored:increase6h < 200)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the specimens for {{ $labels.task }} are refused.
          description: >-
            The models dashboard shows the kinds of refusal. An unknown unit, word or field usually
            follows a change of analyser or LIS. Mend the mapping, or train again with a schema that
            has the new words. Answers in a grey zone do not count as refusals.
      - alert: LabwattFieldDrift
        expr: task_field_change:labwatt_drift_score:max{change!="more_gaps"} >= 1
        for: 15m
        # A drift near the limit comes and goes as each day enters and leaves the window.
        keep_firing_for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.field }} has drifted from training's for {{ $labels.task }}: {{ $labels.change }}."
          description: >-
            `labwatt review` shows since when, and by how much. When one field moves alone, ask the
            laboratory whether its analyser, reagent or unit changed on that date. When several move
            together, the patients may have changed, so verify the models again.
      - alert: LabwattPositiveRateDrift
        expr: >-
          abs(
            (task_model:labwatt_positives:ratio_6h and task_model:labwatt_predictions:increase6h >= 200
              or task_model:labwatt_positives:ratio_1w)
            - max by (task, model) (labwatt_training_positive_ratio)
          ) > 0.15
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The share that {{ $labels.model }} calls positive for {{ $labels.task }} is far from training's.
          description: >-
            Either the patients or the measurements have changed, and the held-out figures may no
            longer hold. Tell the laboratory, and run `labwatt verify` on recent specimens whose
            outcomes are known.
      # Series tasks, and gateways without an audit log, have no score. Their counters serve instead.
      - alert: LabwattMissingValuesDrift
        expr: >-
          max by (task, field) (task_field_change:labwatt_drift_score:max{change="more_gaps"}) >= 1
          or (
            (task_field:labwatt_missing_values:ratio_6h and on (task) task:labwatt_scored:increase6h >= 200
              or task_field:labwatt_missing_values:ratio_1w)
            - max by (task, field) (labwatt_training_missing_ratio) > 0.2
            unless on (task) labwatt_drift_specimens
          )
        for: 1h
        keep_firing_for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.field }} is missing for {{ $labels.task }} far more often than in training."
          description: >-
            Specimens are being scored without it. Ask whether the test is still ordered, and whether
            its code has changed in the LIS.
      # Where there is a score, a field's outer bins hold such values, and LabwattFieldDrift fires.
      - alert: LabwattExtremeValuesDrift
        expr: >-
          (task_field:labwatt_extreme_values:ratio_6h and on (task) task:labwatt_scored:increase6h >= 200
            or task_field:labwatt_extreme_values:ratio_1w)
          - max by (task, field) (labwatt_training_extreme_ratio) > 0.05
          unless on (task) labwatt_drift_specimens
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.field }} often lies beyond what training saw for {{ $labels.task }}."
          description: >-
            Such values are scored and flagged. So many suggest a new method, calibration or unit
            rather than sicker patients, so ask the laboratory, and verify the models again.
      - alert: LabwattShadowUnscored
        expr: >-
          sum by (task) (increase(labwatt_shadow_specimens_total{outcome!="scored"}[1d])) >= 5
          and sum by (task) (increase(labwatt_shadow_specimens_total{outcome!="scored"}[1d]))
          > 0.1 * sum by (task) (increase(labwatt_shadow_specimens_total[1d]))
          and on (task) labwatt_shadow_version
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The shadow version of {{ $labels.task }} has missed over 10% of a day's specimens.
          description: >-
            Live answers are unaffected, but `labwatt review` has fewer specimens to compare. The
            models dashboard gives the cause. `dropped` means that the gateway was too busy, `failed`
            is explained in its log, and `unmappable` means that the specimens do not fit the shadow's fields.

  - name: labwatt-bridge
    rules:
      - alert: LabwattBridgeStuck
        expr: labwatt_bridge_oldest_seconds{state=~"awaiting_gateway|queued"} > 600
        labels: {severity: critical}
        annotations:
          summary: Something has been {{ $labels.state }} in the bridge for ten minutes.
          description: >-
            Nothing is lost, but results are late. `awaiting_gateway` means that the task cannot be
            scored, and `queued` that the LIS does not acknowledge. The bridge's log gives the reason.
      - alert: LabwattBridgeAnswersRejected
        expr: labwatt_bridge_queue{state="rejected"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The LIS has rejected answers.
          description: >-
            One may be the withdrawal of a result that still stands in a patient's record. Read the
            reasons with `labwatt bridge --list rejected`, mend the cause in the LIS, and run
            `labwatt bridge --resend all`.
      - alert: LabwattBridgeMessagesRejected
        expr: increase(labwatt_bridge_messages_total{outcome="rejected"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The bridge rejects messages, whose specimens are not scored.
          description: >-
            Each acknowledgement and the bridge's log give the control id and the reason. Try the
            message with `labwatt bridge --check`, and have the LIS send it again.
      # Nights and weekends are silent at a small laboratory, so a silence is set beside the same
      # hours of last week. A short one counts only if those had a steady flow, since a batch may
      # just be late. The last clause keeps the alert firing until results come again.
      - alert: LabwattFeedSilent
        expr: >-
          (task:labwatt_bridge_silence_seconds:min > 3600
            and max_over_time(task:labwatt_bridge_silence_seconds:min[1h] offset 1w) < 600
            and sum by (task) (increase(labwatt_bridge_answers_total[1h] offset 1w)) >= 10)
          or (task:labwatt_bridge_silence_seconds:min > 3 * 3600
            and max_over_time(task:labwatt_bridge_silence_seconds:min[3h] offset 1w) < 2700
            and sum by (task) (increase(labwatt_bridge_answers_total[3h] offset 1w)) >= 10)
          or (task:labwatt_bridge_silence_seconds:min > 86400
            and sum by (task) (increase(labwatt_bridge_answers_total[1d] offset 1w)) >= 20)
          or (task:labwatt_bridge_silence_seconds:min > 4 * 86400
            and sum by (task) (increase(labwatt_bridge_answers_total[2w])) >= 20)
          or (task:labwatt_bridge_silence_seconds:min > 3600
            and on (task) count_over_time(ALERTS{alertname="LabwattFeedSilent", alertstate="firing"}[30m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The LIS has sent no results for {{ $labels.task }} for unusually long.
          description: >-
            Unless the laboratory is closed, specimens are going unscored. If
            labwatt_bridge_last_message_timestamp_seconds is recent, other messages still come, so ask
            whether the order code has changed. Otherwise check the LIS's interface and the network.
      - alert: LabwattBridgeReloadFailed
        expr: labwatt_bridge_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The bridge could not reload its configuration, and runs on the last good one.
          description: >-
            `labwatt bridge --status` says why. Mend the file and reload again before any restart,
            which would have no good configuration to keep.
      - alert: LabwattBridgeHeld
        expr: labwatt_bridge_held == 1
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: The bridge has held its answers for half an hour, since its queue was restored.
          description: >-
            No answer reaches the LIS meanwhile. Have the LIS send again what came after the backup,
            check `labwatt bridge --status`, and run `labwatt bridge --resume`.
      - alert: LabwattBridgeUnaudited
        expr: labwatt_bridge_oldest_seconds{state="unaudited"} > 900
        labels: {severity: warning}
        annotations:
          summary: The bridge's refusals or withdrawals have waited a quarter of an hour for the audit log.
          description: >-
            They are kept, but until the gateway logs them, `labwatt review` may count an answer that
            was withdrawn. Run `labwatt bridge --status`, and check that the gateway is ready and of
            the same release.

  - name: labwatt-energy
    rules:
      - alert: LabwattOverPowerBudget
        expr: labwatt_power_average_watts > ignoring (source) 1.1 * labwatt_power_budget_watts
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} draws more than its power budget."
          description: >-
            Work that cannot wait exceeds it, so no batch or image is being answered. If
            labwatt_power_held_calls_total shows many calls shed each second, have their caller heed
            the time to retry, since shedding costs energy too. Otherwise single specimens need more:
            raise --power-budget, or have callers accept a cheaper model.
      - alert: LabwattMeterLost
        expr: labwatt_energy_measured == 0 and max_over_time(labwatt_energy_measured[1d]) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Receipts of {{ $labels.instance }} have fallen back to estimates.
          description: >-
            Answers and routes are unaffected. `labwatt status` names the cause and the fix, which is
            usually an unplugged meter or a stopped `labwatt meter`.
