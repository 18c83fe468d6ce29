# For `promtool test rules`. Each alert fires for one series and stays quiet for a near miss.

rule_files: [../../../systemd/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a stall must last, and has one alert for each engine, which names the blamed rank
    interval: 1m
    input_series:
      - { series: 'infermeter_engine_stalled{instance="a",model_name="m",pid="7"}', values: 0 1 1 }
      - { series: 'infermeter_engine_stalled{instance="b",model_name="m",pid="8"}', values: 1 0 1 }
      - { series: 'infermeter_engine_stalled{instance="c",model_name="m",group="g"}', values: 1 1 1 }
      - { series: 'infermeter_producer_stalled{instance="c",model_name="m",pid="5"}', values: 1 1 1 }
      - { series: 'infermeter_producer_stalled{instance="old",model_name="m",pid="9"}', values: 1 1 1 }
      - { series: 'infermeter_rank_blamed{instance="c",model_name="m",group="g",rank="0"}', values: 0 0 0 }
      - { series: 'infermeter_rank_blamed{instance="c",model_name="m",group="g",rank="2"}', values: 1 1 1 }
      - { series: 'infermeter_rank_blamed{instance="c",model_name="m",group="other",rank="1"}', values: 1 1 1 }
      - { series: 'infermeter_rank_blamed{instance="d",model_name="m",group="g",rank="3"}', values: 1 1 1 }
    alert_rule_test:
      - alertname: InfermeterEngineStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, model_name: m, pid: "7" }
            exp_annotations:
              summary: m on a has work and makes no progress
              description: The loop of process 7 has been silent for --stall-after. /readyz says where it stopped, and /trace shows its last steps.
          - exp_labels: { severity: critical, instance: old, model_name: m, pid: "9" }
            exp_annotations:
              summary: m on old has work and makes no progress
              description: The loop of process 9 has been silent for --stall-after. /readyz says where it stopped, and /trace shows its last steps.
          - exp_labels: { severity: critical, instance: c, model_name: m, group: g }
            exp_annotations:
              summary: m on c has work and makes no progress
              description: The loop of group g has been silent for --stall-after. Rank 2 has died or has not arrived. /readyz says where it stopped, and /trace shows its last steps.

  - name: starvation and a straggler must last, and one NaN is enough
    interval: 1m
    input_series:
      - { series: 'infermeter_engine_starved{model_name="starved",pid="7"}', values: 0+0x9 1+0x10 }
      - { series: 'infermeter_engine_starved{model_name="brief",pid="8"}', values: 0+0x19 1 }
      - { series: 'infermeter_rank_straggler{instance="a",model_name="slow",group="g",rank="2"}', values: 1+0x20 }
      - { series: 'infermeter_rank_straggler{instance="a",model_name="brief",group="h",rank="2"}', values: 1+0x14 0 1+0x4 }
      - { series: 'infermeter_nan_outputs_total{model_name="new_nan"}', values: 0+0x18 1 1 }
      - { series: 'infermeter_nan_outputs_total{model_name="first_nan"}', values: _x18 1 1 1 }
      - { series: 'infermeter_nan_outputs_total{model_name="old_nan"}', values: 0 1+0x19 }
      - { series: 'infermeter_nan_outputs_total{model_name="no_nan"}', values: _x18 0 0 0 }
    promql_expr_test:
      - expr: sum by (alertname, model_name) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="InfermeterEngineStarved",model_name="starved"}', value: 1 }
          - { labels: '{alertname="InfermeterRankStraggling",model_name="slow"}', value: 1 }
          - { labels: '{alertname="InfermeterNaNOutputs",model_name="new_nan"}', value: 1 }
          - { labels: '{alertname="InfermeterNaNOutputs",model_name="first_nan"}', value: 1 }
    alert_rule_test:
      - alertname: InfermeterRankStraggling
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, model_name: slow, group: g, rank: "2" }
            exp_annotations:
              summary: Rank 2 of slow on a holds up the others
              description: Compare its phases with the other ranks', and see whether its GPU is throttled.

  - name: a slowdown must last, and names its group or its process
    interval: 1m
    input_series:
      - { series: 'infermeter_engine_slowdown_ratio{instance="a",model_name="m",group="g"}', values: 1+0x9 1.214+0x10 }
      - { series: 'infermeter_engine_slowdown_ratio{instance="b",model_name="m",pid="7"}', values: 3+0x20 }
      - { series: 'infermeter_engine_slowdown_ratio{instance="brief",model_name="m",pid="8"}', values: 1+0x16 2+0x3 }
      - { series: 'infermeter_engine_slowdown_ratio{instance="over",model_name="m",pid="9"}', values: 2+0x15 1+0x4 }
      - { series: 'infermeter_engine_slowdown_ratio{instance="well",model_name="m",pid="10"}', values: 1+0x20 }
    alert_rule_test:
      - alertname: InfermeterEngineSlowedDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, model_name: m, group: g }
            exp_annotations:
              summary: m on a takes 1.21 times as long for a step as it did
              description: The steps of group g are slower for the same batch, so this is not load. See whether its GPU is throttled or shared. `infermeter explain` says since when, and in which phase.
          - exp_labels: { severity: warning, instance: b, model_name: m, pid: "7" }
            exp_annotations:
              summary: m on b takes 3.00 times as long for a step as it did
              description: The steps of process 7 are slower for the same batch, so this is not load. See whether its GPU is throttled or shared. `infermeter explain` says since when, and in which phase.

  - name: the objective counts timeouts and embeddings, and not idle models or what was not judged
    interval: 1m
    input_series:
      - { series: 'infermeter_requests_by_objective_total{model_name="timeouts",verdict="met"}', values: 0+10x60 }
      - { series: 'infermeter_requests_by_objective_total{model_name="timeouts",verdict="missed"}', values: 0+90x60 }
      - { series: 'infermeter_requests_by_objective_total{model_name="embeddings",verdict="met"}', values: 0+100x60 }
      - { series: 'infermeter_requests_by_objective_total{model_name="embeddings",verdict="missed"}', values: 0+0x60 }
      - { series: 'infermeter_requests_total{model_name="embeddings",outcome="completed"}', values: 0+100x60 }
      - { series: 'infermeter_requests_within_slo_total{model_name="embeddings"}', values: 0+0x60 }
      - { series: 'infermeter_requests_by_objective_total{model_name="unjudged",verdict="met"}', values: 0+96x60 }
      - { series: 'infermeter_requests_by_objective_total{model_name="unjudged",verdict="missed"}', values: 0+4x60 }
      - { series: 'infermeter_requests_by_objective_total{model_name="unjudged",verdict="not_judged"}', values: 0+500x60 }
      - { series: 'infermeter_requests_by_objective_total{model_name="idle",verdict="met"}', values: 5+0x60 }
      - { series: 'infermeter_requests_by_objective_total{model_name="idle",verdict="missed"}', values: 4+0x60 }
      - { series: 'infermeter_requests_by_objective_total{model_name="idle",verdict="not_judged"}', values: 0+10x60 }
    promql_expr_test:
      - expr: round(100 * model:infermeter_requests_within_slo:ratio_rate5m)
        eval_time: 60m
        exp_samples:
          - { labels: '{model_name="timeouts"}', value: 10 }
          - { labels: '{model_name="embeddings"}', value: 100 }
          - { labels: '{model_name="unjudged"}', value: 96 }
      - expr: sum by (alertname, model_name) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="InfermeterLatencyObjectiveMissed",model_name="timeouts"}', value: 1 }
    alert_rule_test:
      - alertname: InfermeterLatencyObjectiveMissed
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: critical, model_name: timeouts }
            exp_annotations:
              summary: timeouts meets its latency objective for 10% of requests
              description: Failed requests miss it too. If there are few, compare the queue, prefill and decode times.

  - name: failures need no objective, and refusals neither count as failures nor hide them
    interval: 1m
    input_series:
      - { series: 'infermeter_requests_total{model_name="timeouts",outcome="completed"}', values: 0+10x60 }
      - { series: 'infermeter_requests_total{model_name="timeouts",outcome="timeout"}', values: 0+90x60 }
      - { series: 'infermeter_requests_refused_total{model_name="timeouts"}', values: 0+0x60 }
      - { series: 'infermeter_requests_total{model_name="mixed",outcome="completed"}', values: 0+94x60 }
      - { series: 'infermeter_requests_total{model_name="mixed",outcome="abandoned"}', values: 0+3x60 }
      - { series: 'infermeter_requests_total{model_name="mixed",outcome="error"}', values: 0+903x60 }
      - { series: 'infermeter_requests_refused_total{model_name="mixed"}', values: 0+900x60 }
      - { series: 'infermeter_requests_total{model_name="refusals",outcome="completed"}', values: 0+46x60 }
      - { series: 'infermeter_requests_total{model_name="refusals",outcome="cancelled"}', values: 0+50x60 }
      - { series: 'infermeter_requests_total{model_name="refusals",outcome="error"}', values: 0+904x60 }
      - { series: 'infermeter_requests_refused_total{model_name="refusals"}', values: 0+900x60 }
      - { series: 'infermeter_requests_total{model_name="only_refusals",outcome="error"}', values: 0+7x60 }
      - { series: 'infermeter_requests_refused_total{model_name="only_refusals"}', values: 0+7x60 }
    promql_expr_test:
      - expr: round(100 * model:infermeter_requests_failed:ratio_rate5m)
        eval_time: 60m
        exp_samples:
          - { labels: '{model_name="timeouts"}', value: 90 }
          - { labels: '{model_name="mixed"}', value: 6 }
          - { labels: '{model_name="refusals"}', value: 4 }
      - expr: sum by (alertname, model_name) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="InfermeterRequestsFailing",model_name="timeouts"}', value: 1 }
          - { labels: '{alertname="InfermeterRequestsFailing",model_name="mixed"}', value: 1 }

  - name: a quantile is taken over all of a model's daemons
    interval: 1m
    input_series:
      - { series: 'infermeter_time_to_first_token_seconds_bucket{instance="a",model_name="m",le="5.0"}', values: 0+96x20 }
      - { series: 'infermeter_time_to_first_token_seconds_bucket{instance="a",model_name="m",le="9.0"}', values: 0+96x20 }
      - { series: 'infermeter_time_to_first_token_seconds_bucket{instance="a",model_name="m",le="+Inf"}', values: 0+96x20 }
      - { series: 'infermeter_time_to_first_token_seconds_bucket{instance="b",model_name="m",le="5.0"}', values: 0+0x20 }
      - { series: 'infermeter_time_to_first_token_seconds_bucket{instance="b",model_name="m",le="9.0"}', values: 0+4x20 }
      - { series: 'infermeter_time_to_first_token_seconds_bucket{instance="b",model_name="m",le="+Inf"}', values: 0+4x20 }
      - { series: 'infermeter_time_to_first_token_seconds_bucket{instance="a",model_name="n",le="5.0"}', values: 0+9x20 }
      - { series: 'infermeter_time_to_first_token_seconds_bucket{instance="a",model_name="n",le="+Inf"}', values: 0+9x20 }
    alert_rule_test:
      - alertname: InfermeterFirstTokenSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, model_name: m }
            exp_annotations:
              summary: m takes 8s to its first token at p99
              description: Queueing is included. If requests are waiting, add replicas.

  - name: a full cache matters only with a queue
    interval: 1m
    input_series:
      - { series: 'infermeter_kv_cache_usage_ratio{instance="a",model_name="m"}', values: 0.97+0x10 }
      - { series: 'infermeter_requests_waiting{instance="a",model_name="m"}', values: 4+0x10 }
      - { series: 'infermeter_kv_cache_usage_ratio{instance="b",model_name="m"}', values: 0.97+0x10 }
      - { series: 'infermeter_requests_waiting{instance="b",model_name="m"}', values: 0+0x10 }
      - { series: 'infermeter_kv_cache_usage_ratio{instance="c",model_name="m"}', values: 0.85+0x10 }
      - { series: 'infermeter_requests_waiting{instance="c",model_name="m"}', values: 4+0x10 }
    alert_rule_test:
      - alertname: InfermeterKVCacheSaturated
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, model_name: m }
            exp_annotations:
              summary: m on a uses 97% of its KV cache, and requests wait
              description: Add replicas, give the cache more memory, or lower the context length.

  - name: acceptance is judged against the model's own past, given enough traffic
    interval: 1m
    input_series:
      - { series: 'infermeter_spec_draft_tokens_total{model_name="fell"}', values: 0+1000x90 }
      - { series: 'infermeter_spec_accepted_tokens_total{model_name="fell"}', values: 0+800x60 48500+500x29 }
      - { series: 'infermeter_spec_draft_tokens_total{model_name="always_low"}', values: 0+1000x90 }
      - { series: 'infermeter_spec_accepted_tokens_total{model_name="always_low"}', values: 0+300x90 }
      - { series: 'infermeter_spec_draft_tokens_total{model_name="quiet"}', values: 0+10x90 }
      - { series: 'infermeter_spec_accepted_tokens_total{model_name="quiet"}', values: 0+8x60 485+5x29 }
    alert_rule_test:
      - { alertname: InfermeterAcceptanceFalling, eval_time: 70m }
      - alertname: InfermeterAcceptanceFalling
        eval_time: 85m
        exp_alerts:
          - exp_labels: { severity: warning, model_name: fell }
            exp_annotations:
              summary: fell accepts 50% of its drafts, a fifth less than it did
              description: The traffic or the drafter has changed, and speculation may now cost more than it saves.

  - name: the daemon's own troubles
    interval: 1m
    input_series:
      - { series: 'up{job="infermeter",instance="a"}', values: 1+0x5 0+0x5 }
      - { series: 'up{job="other",instance="b"}', values: 0+0x10 }
      - { series: 'infermeter_records_total{instance="a"}', values: 0+950x10 }
      - { series: 'infermeter_records_dropped_total{instance="a",reason="ring_full"}', values: 0+40x10 }
      - { series: 'infermeter_records_dropped_total{instance="a",reason="ring_busy"}', values: 0+10x10 }
      - { series: 'infermeter_records_total{instance="b"}', values: 0+995x10 }
      - { series: 'infermeter_records_dropped_total{instance="b",reason="ring_full"}', values: 0+5x10 }
      - { series: 'infermeter_series_overflow_total{instance="a"}', values: 0+0x8 3 3 }
      - { series: 'infermeter_series_overflow_total{instance="b"}', values: 3+0x10 }
      - { series: 'infermeter_segments_rejected_total{instance="a",reason="untrusted"}', values: 0 0 1+0x8 }
      - { series: 'infermeter_segments_rejected_total{instance="b",reason="untrusted"}', values: 1+0x10 }
      - { series: 'infermeter_producers{instance="b"}', values: 0+0x10 }
      - { series: 'infermeter_segments_rejected_total{instance="mended",reason="untrusted"}', values: 1+0x10 }
      - { series: 'infermeter_producers{instance="mended"}', values: 1+0x10 }
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="InfermeterDown",instance="a"}', value: 1 }
          - { labels: '{alertname="InfermeterRecordsDropped",instance="a"}', value: 1 }
          - { labels: '{alertname="InfermeterSeriesLimitReached",instance="a"}', value: 1 }
          - { labels: '{alertname="InfermeterProducerUnreadable",instance="a"}', value: 1 }
          - { labels: '{alertname="InfermeterProducerUnreadable",instance="b"}', value: 1 }
    alert_rule_test:
      - alertname: InfermeterRecordsDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a drops 5% of its records
              description: Totals stay exact, but histograms miss samples. `infermeter doctor` names the cause.

  - name: an export that goes on losing either signal alerts once, and one that has recovered does not
    interval: 1m
    input_series:
      - { series: 'infermeter_otlp_points_lost_total{instance="down",reason="timeout"}', values: 0+200x20 }
      - { series: 'infermeter_otlp_spans_lost_total{instance="down",reason="timeout"}', values: 0+60x20 }
      - { series: 'infermeter_otlp_points_lost_total{instance="metrics-only",reason="refused"}', values: 0+0x20 }
      - { series: 'infermeter_otlp_spans_lost_total{instance="metrics-only",reason="refused"}', values: 0+60x20 }
      - { series: 'infermeter_otlp_spans_lost_total{instance="back",reason="timeout"}', values: 0+0x5 600+0x14 }
    alert_rule_test:
      - alertname: InfermeterExportLosingData
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, instance: down }
            exp_annotations:
              summary: down cannot export over OTLP
              description: The receiver is down or refuses it. The daemon's log has the receiver's answer.
          - exp_labels: { severity: warning, instance: metrics-only }
            exp_annotations:
              summary: metrics-only cannot export over OTLP
              description: The receiver is down or refuses it. The daemon's log has the receiver's answer.

  - name: a history that goes on losing alerts, and one that lost something once does not
    interval: 1m
    input_series:
      - { series: 'infermeter_history_lost_total{instance="full",reason="requests"}', values: 0+600x20 }
      - { series: 'infermeter_history_lost_total{instance="full",reason="figures"}', values: 0+60x20 }
      - { series: 'infermeter_history_lost_total{instance="mended",reason="requests"}', values: 0+0x5 600+0x14 }
    alert_rule_test:
      - alertname: InfermeterHistoryLosingData
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, instance: full }
            exp_annotations:
              summary: full cannot keep its history
              description: Metrics are not harmed. Most often the disk is nearly full. `infermeter doctor` prints the fix.

  - name: a GPU's own faults alert, and a program's fault, a short reset and the power cap do not
    interval: 1m
    input_series:
      - { series: 'infermeter_gpu_up{instance="a",gpu_uuid="lost"}', values: 1x5 0x15 }
      - { series: 'infermeter_gpu_up{instance="a",gpu_uuid="reset"}', values: 1x17 0x3 }
      - { series: 'infermeter_gpu_up{instance="no-gpu"}', values: 0x20 }
      - { series: 'infermeter_gpu_last_xid_timestamp_seconds{instance="a",gpu_uuid="new",source="device"}', values: 0x15 960x5 }
      - { series: 'infermeter_gpu_last_xid_timestamp_seconds{instance="a",gpu_uuid="old",source="device"}', values: 60x20 }
      - { series: 'infermeter_gpu_last_xid_timestamp_seconds{instance="a",gpu_uuid="bug",source="program"}', values: 0x15 960x5 }
      - { series: 'infermeter_gpu_ecc_uncorrected_errors_total{instance="a",gpu_uuid="new"}', values: 0x15 1x5 }
      - { series: 'infermeter_gpu_ecc_uncorrected_errors_total{instance="a",gpu_uuid="old"}', values: 2x20 }
      - { series: 'infermeter_gpu_row_remap_pending{instance="a",gpu_uuid="due"}', values: 0x15 1x5 }
      - { series: 'infermeter_gpu_row_remap_pending{instance="a",gpu_uuid="spent"}', values: 0x20 }
      - { series: 'infermeter_gpu_row_remap_failed{instance="a",gpu_uuid="spent"}', values: 1x20 }
      - { series: 'infermeter_gpu_row_remap_pending{instance="a",gpu_uuid="mended"}', values: 1x15 0x5 }
      - { series: 'infermeter_gpu_throttled_seconds_total{instance="a",gpu_uuid="hot",reason="hw_thermal"}', values: 0+15x20 }
      - { series: 'infermeter_gpu_throttled_seconds_total{instance="a",gpu_uuid="warm",reason="sw_thermal"}', values: 0+1x20 }
      - { series: 'infermeter_gpu_throttled_seconds_total{instance="a",gpu_uuid="busy",reason="power_cap"}', values: 0+50x20 }
    promql_expr_test:
      - expr: count by (alertname, gpu_uuid) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="InfermeterGpuDown",gpu_uuid="lost"}', value: 1 }
          - { labels: '{alertname="InfermeterGpuXid",gpu_uuid="new"}', value: 1 }
          - { labels: '{alertname="InfermeterGpuMemoryErrors",gpu_uuid="new"}', value: 1 }
          - { labels: '{alertname="InfermeterGpuRowRemap",gpu_uuid="due"}', value: 1 }
          - { labels: '{alertname="InfermeterGpuRowRemap",gpu_uuid="spent"}', value: 1 }
          - { labels: '{alertname="InfermeterGpuThrottled",gpu_uuid="hot"}', value: 1 }
