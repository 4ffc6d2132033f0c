# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: every pod is gone after ten minutes
    interval: 1m
    input_series:
      - { series: 'up{job="tiderank", instance="server"}', values: 1x10 stale }
      - { series: 'tiderank_redis_up{job="tiderank", instance="server"}', values: 1x10 stale }
    alert_rule_test:
      - { eval_time: 10m, alertname: TiderankNoReplica, exp_alerts: [] }
      - eval_time: 14m
        alertname: TiderankNoReplica
        exp_alerts: &no_replica
          - exp_labels: { job: tiderank, severity: page }
            exp_annotations: { summary: No replica is serving. }

  - name: only the trainer is left
    interval: 1m
    input_series:
      - { series: 'up{job="tiderank", instance="trainer"}', values: 1x20 }
      - { series: 'tiderank_redis_up{job="tiderank", instance="server"}', values: 1x10 stale }
    alert_rule_test:
      - { eval_time: 14m, alertname: TiderankNoReplica, exp_alerts: *no_replica }

  - name: one replica is left, and cannot reach Redis
    interval: 1m
    input_series:
      - { series: 'tiderank_redis_up{job="tiderank", instance="one"}', values: 1x10 stale }
      - { series: 'tiderank_redis_up{job="tiderank", instance="two"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 20m, alertname: TiderankNoReplica, exp_alerts: [] }
