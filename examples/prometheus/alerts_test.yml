# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tailrace"}', values: 1x20}
      - {series: 'tailrace_pipeline_state{pipeline="stuck",state="retrying"}', values: 1x20}
      - {series: 'tailrace_lag_seconds{pipeline="stuck"}', values: 400+60x20}
      - {series: 'tailrace_leases{pipeline="stuck"}', values: 0x20}
      - {series: 'tailrace_retained_log_ratio{pipeline="stuck"}', values: 0.8x20}
      - {series: 'tailrace_dead_letters{pipeline="stuck"}', values: 1x20}
      - {series: 'tailrace_substitutions_total{pipeline="stuck"}', values: 0+1x20}
      - {series: 'tailrace_pipeline_state{pipeline="resting",state="paused"}', values: 1x20}
      - {series: 'tailrace_lag_seconds{pipeline="resting"}', values: 400+60x20}
      - {series: 'tailrace_leases{pipeline="resting"}', values: 0x20}
      - {series: 'tailrace_retained_log_ratio{pipeline="resting"}', values: 0x20}
    promql_expr_test:
      - expr: count by (pipeline) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{pipeline="stuck"}', value: 6}]
  - interval: 1m
    input_series:
      - {series: 'up{job="tailrace"}', values: 1x20}
      - {series: 'tailrace_pipelines{state="failed"}', values: 2x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: TailracePipelineFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: " has failed, or keeps retrying"}
