# Recording and alert rules. The thresholds are starting points: set them to your own objectives.
# `namespace` keeps deployments of one model apart in Kubernetes, and is simply absent elsewhere.

groups:
  - name: infermeter.models
    rules:
      - record: model:infermeter_generated_tokens:rate5m
        expr: sum by (namespace, model_name) (rate(infermeter_generated_tokens_total[5m]))

      - record: model_outcome:infermeter_requests:rate5m
        expr: sum by (namespace, model_name, outcome) (rate(infermeter_requests_total[5m]))

      # A server that scrapes native histograms keeps no _bucket series, so each quantile tries both.
      - record: model:infermeter_time_to_first_token_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (namespace, model_name) (rate(infermeter_time_to_first_token_seconds[5m])))
          or
          histogram_quantile(0.99, sum by (namespace, model_name, le) (rate(infermeter_time_to_first_token_seconds_bucket[5m])))

      - record: model:infermeter_inter_token_latency_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (namespace, model_name) (rate(infermeter_inter_token_latency_seconds[5m])))
          or
          histogram_quantile(0.99, sum by (namespace, model_name, le) (rate(infermeter_inter_token_latency_seconds_bucket[5m])))

      - record: model:infermeter_request_duration_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (namespace, model_name) (rate(infermeter_request_duration_seconds[5m])))
          or
          histogram_quantile(0.99, sum by (namespace, model_name, le) (rate(infermeter_request_duration_seconds_bucket[5m])))

      # Only daemons that have an objective (--slo-ttft, --slo-tpot) give verdicts.
      - record: model:infermeter_requests_within_slo:ratio_rate5m
        expr: |
          sum by (namespace, model_name) (rate(infermeter_requests_by_objective_total{verdict="met"}[5m]))
          /
          (sum by (namespace, model_name) (rate(infermeter_requests_by_objective_total{verdict=~"met|missed"}[5m])) > 0)

      # A refusal is an error that was the client's mistake, so it counts neither above nor below the line.
      - record: model:infermeter_requests_failed:ratio_rate5m
        expr: |
          clamp_min(
            sum by (namespace, model_name) (rate(infermeter_requests_total{outcome=~"timeout|error|abandoned"}[5m]))
            - sum by (namespace, model_name) (rate(infermeter_requests_refused_total[5m])),
            0
          )
          /
          (
            sum by (namespace, model_name) (rate(infermeter_requests_total[5m]))
            - sum by (namespace, model_name) (rate(infermeter_requests_refused_total[5m]))
            > 0
          )

      - record: model:infermeter_spec_accepted_tokens:ratio_rate5m
        expr: |
          sum by (namespace, model_name) (rate(infermeter_spec_accepted_tokens_total[5m]))
          /
          (sum by (namespace, model_name) (rate(infermeter_spec_draft_tokens_total[5m])) > 0)

      # The blamed ranks are in the text and not in labels, so that an engine has one alert.
      # The second half is for daemons of 0.1.0, which judge each producer.
      - alert: InfermeterEngineStalled
        expr: |
          infermeter_engine_stalled == 1
          or
          infermeter_producer_stalled == 1 unless on (instance) infermeter_engine_stalled
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.model_name }} on {{ $labels.instance }} has work and makes no progress"
          description: >-
            The loop of {{ if $labels.group }}group {{ $labels.group }}{{ else }}process {{ $labels.pid }}{{ end }}
            has been silent for --stall-after.
            {{ range printf "infermeter_rank_blamed{instance=%q,group=%q} == 1" $labels.instance $labels.group | query -}}
            Rank {{ .Labels.rank }} has died or has not arrived.
            {{ end }}/readyz says where it stopped, and /trace shows its last steps.

      - alert: InfermeterEngineStarved
        expr: infermeter_engine_starved == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.model_name }} on {{ $labels.instance }} runs its loop and serves nothing"
          description: It has work, and no token, prefill or completed request. Look for a request that can never be scheduled.

      - alert: InfermeterRequestsFailing
        expr: model:infermeter_requests_failed:ratio_rate5m > 0.05
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.model_name }} fails {{ $value | humanizePercentage }} of its requests"
          description: They time out, end in an error, or are open when their process dies. infermeter_requests_total says which.

      # A count that appears above 0 shows no increase, hence the second half.
      - alert: InfermeterNaNOutputs
        expr: |
          increase(infermeter_nan_outputs_total[15m]) > 0
          or
          infermeter_nan_outputs_total > 0 unless infermeter_nan_outputs_total offset 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model_name }} on {{ $labels.instance }} has NaN in its logits"
          description: Those replies are garbage. If other replicas have none, suspect this one's GPU.

      # A reset takes less time than this. With no gpu_uuid, the daemon has never seen a GPU.
      - alert: InfermeterGpuDown
        expr: infermeter_gpu_up{gpu_uuid!=""} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.gpu_uuid }} on {{ $labels.instance }} cannot be read"
          description: It has fallen off the bus, its driver hangs, or it was left released. `infermeter doctor` says which.

      - alert: InfermeterGpuXid
        expr: time() - infermeter_gpu_last_xid_timestamp_seconds{source="device"} < 900
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.gpu_uuid }} on {{ $labels.instance }} has reported an Xid error"
          description: The fault is the card's or the driver's, and not a program's. `infermeter doctor` names it.

      - alert: InfermeterGpuMemoryErrors
        expr: increase(infermeter_gpu_ecc_uncorrected_errors_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.gpu_uuid }} on {{ $labels.instance }} has memory errors that ECC could not correct"
          description: The program that was struck has failed. If they come back after a reset, the card is failing.

      - alert: InfermeterGpuRowRemap
        expr: infermeter_gpu_row_remap_pending == 1 or infermeter_gpu_row_remap_failed == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.gpu_uuid }} on {{ $labels.instance }} has a bad row of memory that is not replaced"
          description: It needs a reset, or has no spare row left. `infermeter doctor` says which.

      # The power cap is left out, since a GPU at full load is meant to reach it.
      - alert: InfermeterGpuThrottled
        expr: max without (reason) (rate(infermeter_gpu_throttled_seconds_total{reason!="power_cap"}[5m])) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.gpu_uuid }} on {{ $labels.instance }} is throttled for {{ $value | humanizePercentage }} of the time"
          description: The cause is heat or the power supply's brake, and its steps are slower for it.

      - alert: InfermeterRankStraggling
        expr: infermeter_rank_straggler == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Rank {{ $labels.rank }} of {{ $labels.model_name }} on {{ $labels.instance }} holds up the others"
          description: Compare its phases with the other ranks', and see whether its GPU is throttled.

      # The daemon compares steps of the same batch, so more load does not raise it.
      - alert: InfermeterEngineSlowedDown
        expr: infermeter_engine_slowdown_ratio > 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.model_name }} on {{ $labels.instance }} takes {{ $value | printf "%.2f" }} times as long for a step as it did'
          description: >-
            The steps of {{ if $labels.group }}group {{ $labels.group }}{{ else }}process {{ $labels.pid }}{{ end }}
            are slower for the same batch, so this is not load. See whether its GPU is throttled or shared.
            `infermeter explain` says since when, and in which phase.

      - alert: InfermeterLatencyObjectiveMissed
        expr: model:infermeter_requests_within_slo:ratio_rate5m < 0.95
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.model_name }} meets its latency objective for {{ $value | humanizePercentage }} of requests"
          description: Failed requests miss it too. If there are few, compare the queue, prefill and decode times.

      - alert: InfermeterFirstTokenSlow
        expr: model:infermeter_time_to_first_token_seconds:p99_5m > 5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model_name }} takes {{ $value | humanizeDuration }} to its first token at p99"
          description: Queueing is included. If requests are waiting, add replicas.

      # A full cache is no harm until requests wait for it.
      - alert: InfermeterKVCacheSaturated
        expr: infermeter_kv_cache_usage_ratio > 0.9 and infermeter_requests_waiting > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model_name }} on {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its KV cache, and requests wait"
          description: Add replicas, give the cache more memory, or lower the context length.

      # Against its own past, since a good rate depends on the drafter and on the traffic.
      - alert: InfermeterAcceptanceFalling
        expr: |
          model:infermeter_spec_accepted_tokens:ratio_rate5m
          < 0.8 * avg_over_time(model:infermeter_spec_accepted_tokens:ratio_rate5m[6h] offset 30m)
          and
          sum by (namespace, model_name) (rate(infermeter_spec_draft_tokens_total[5m])) > 10
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model_name }} accepts {{ $value | humanizePercentage }} of its drafts, a fifth less than it did"
          description: The traffic or the drafter has changed, and speculation may now cost more than it saves.

  - name: infermeter.daemons
    rules:
      - record: instance:infermeter_records_dropped:ratio_rate5m
        expr: |
          sum without (reason) (rate(infermeter_records_dropped_total[5m]))
          /
          (sum without (reason) (rate(infermeter_records_dropped_total[5m])) + rate(infermeter_records_total[5m]) > 0)

      - alert: InfermeterDown
        expr: up{job="infermeter"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The model server is not harmed, but no alert about it can fire.

      - alert: InfermeterRecordsDropped
        expr: instance:infermeter_records_dropped:ratio_rate5m > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} drops {{ $value | humanizePercentage }} of its records"
          description: Totals stay exact, but histograms miss samples. `infermeter doctor` names the cause.

      # A rejection before the first scrape shows no increase, hence the second half.
      - alert: InfermeterProducerUnreadable
        expr: |
          sum without (reason) (increase(infermeter_segments_rejected_total{reason!="empty"}[15m])) > 0
          or
          sum without (reason) (infermeter_segments_rejected_total{reason!="empty"}) > 0 and infermeter_producers == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has set a producer aside"
          description: Most often its user is not in the daemon's group. `infermeter doctor` prints the fix.

      - alert: InfermeterSeriesLimitReached
        expr: increase(infermeter_series_overflow_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has reached a limit on series"
          description: New series fold into an overflow series. The daemon's log names the metric and the setting.

      # By what is lost, since a fault that lasts is counted only as it begins.
      - alert: InfermeterHistoryLosingData
        expr: sum without (reason) (increase(infermeter_history_lost_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot keep its history"
          description: Metrics are not harmed. Most often the disk is nearly full. `infermeter doctor` prints the fix.

      - alert: InfermeterExportLosingData
        expr: |
          sum without (reason) (increase(infermeter_otlp_points_lost_total[5m])) > 0
          or sum without (reason) (increase(infermeter_otlp_spans_lost_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot export over OTLP"
          description: The receiver is down or refuses it. The daemon's log has the receiver's answer.
