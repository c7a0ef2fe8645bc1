# Alert rules for Tailrace's /metrics. Every daemon of a store reports the same figures, so each
# rule takes one value for a pipeline however many are scraped. With several organizations, scrape
# each with its own token: without one there are only totals, and these alerts name no pipeline.
groups:
  - name: tailrace
    rules:
      - alert: TailraceDown
        expr: absent(up{job="tailrace"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No Tailrace daemon answers}
      - alert: TailraceStoreUnreachable
        expr: max(tailrace_unreachable_stores) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: An organization's store does not answer}
      - alert: TailracePipelineFailing
        expr: >
          max by (organization, pipeline) (tailrace_pipeline_state{state=~"failed|retrying"})
          or max(tailrace_pipelines{state=~"failed|retrying"}) > 0 and on () absent(tailrace_pipeline_state)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.pipeline }} has failed, or keeps retrying"}
      - alert: TailracePipelineNotRun
        expr: >
          max by (organization, pipeline) (tailrace_leases) == 0
          unless on (organization, pipeline) tailrace_pipeline_state{state=~"paused|completed"}
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No process runs {{ $labels.pipeline }}"}
      - alert: TailraceLagHigh
        expr: >
          max by (organization, pipeline) (tailrace_lag_seconds) > 300
          unless on (organization, pipeline) tailrace_pipeline_state{state=~"paused|copying"}
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline }} is over five minutes behind"}
      - alert: TailraceRetainedLogNearLimit
        expr: max by (organization, pipeline) (tailrace_retained_log_ratio) > 0.7
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline }} will soon lose its slot, and copy again"}
      - alert: TailraceDeadLetters
        expr: max by (organization, pipeline) (tailrace_dead_letters) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline }} has set rows aside"}
      - alert: TailraceSubstitutions
        expr: max by (organization, pipeline) (increase(tailrace_substitutions_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline }} has met values that it cannot keep exactly"}
