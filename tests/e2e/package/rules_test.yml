# For `promtool test rules`. Each alert fires for one series and stays quiet for a near miss.

rule_files: [../../../systemd/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a stall must last
    interval: 1m
    input_series:
      - { series: 'infermeter_producer_stalled{instance="a",model_name="m",pid="7"}', values: 0 1 1 }
      - { series: 'infermeter_producer_stalled{instance="b",model_name="m",pid="8"}', values: 1 0 1 }
    alert_rule_test:
      - alertname: InfermeterEngineStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, model_name: m, pid: "7" }
            exp_annotations:
              summary: m on a has work and makes no progress
              description: Process 7 has recorded nothing for --stall-after. /trace shows its last steps.

  - name: the objective leaves out cancelled requests, idle models and daemons that have none
    interval: 1m
    input_series:
      - { series: 'infermeter_requests_within_slo_total{instance="a",model_name="slow"}', values: 0+90x20 }
      - { series: 'infermeter_requests_total{instance="a",model_name="slow",outcome="completed"}', values: 0+80x20 }
      - { series: 'infermeter_requests_total{instance="a",model_name="slow",outcome="length"}', values: 0+20x20 }
      - { series: 'infermeter_requests_within_slo_total{instance="a",model_name="fast"}', values: 0+96x20 }
      - { series: 'infermeter_requests_total{instance="a",model_name="fast",outcome="completed"}', values: 0+100x20 }
      - { series: 'infermeter_requests_total{instance="a",model_name="fast",outcome="cancelled"}', values: 0+50x20 }
      - { series: 'infermeter_requests_total{instance="b",model_name="fast",outcome="completed"}', values: 0+500x20 }
      - { series: 'infermeter_requests_within_slo_total{instance="a",model_name="idle"}', values: 5+0x20 }
      - { series: 'infermeter_requests_total{instance="a",model_name="idle",outcome="completed"}', values: 9+0x20 }
    promql_expr_test:
      - expr: count(model:infermeter_requests_within_slo:ratio_rate5m)
        eval_time: 15m
        exp_samples: [{ labels: "{}", value: 2 }]
    alert_rule_test:
      - alertname: InfermeterLatencyObjectiveMissed
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, model_name: slow }
            exp_annotations:
              summary: slow meets its latency objective for 90% of requests
              description: Compare the queue, prefill and decode times to see which has grown.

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
