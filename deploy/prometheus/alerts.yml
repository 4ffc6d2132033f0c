# docs/operations.md says what each failure means, and what to do.
groups:
  - name: tiderank
    rules:
      - alert: TiderankDown
        expr: up{job="tiderank"} == 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} does not answer." }

      # A pod that is gone has no `up` at all. Every replica reports this metric, and no trainer.
      - alert: TiderankNoReplica
        expr: absent(tiderank_redis_up{job="tiderank"})
        for: 2m
        labels: { severity: page }
        annotations: { summary: No replica is serving. }

      - alert: TiderankRedisDown
        expr: tiderank_redis_up == 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} cannot reach Redis." }

      - alert: TiderankCallsFailing
        expr: |
          sum by (job) (rate(tiderank_calls_total{code=~"INTERNAL|UNAVAILABLE|RESOURCE_EXHAUSTED"}[5m]))
            / sum by (job) (rate(tiderank_calls_total[5m])) > 0.01
        for: 5m
        labels: { severity: page }
        annotations: { summary: Over 1% of calls fail through no fault of the caller. }

      - alert: TiderankRedisNearlyFull
        expr: max by (job) (tiderank_redis_fullness_ratio) > 0.85
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Redis is near its maxmemory, where writes begin to fail." }

      - alert: TiderankTrainerDown
        expr: max by (job) (tiderank_trainer_up) == 0
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: No trainer is at work. Lists are served by the last model. }

      - alert: TiderankTrainingHeld
        expr: max by (job) (tiderank_trainer_held) == 1
        for: 6h
        labels: { severity: ticket }
        annotations: { summary: Training is still held after a rollback. }

      - alert: TiderankTrainerBehind
        expr: max by (job) (min_over_time(tiderank_trainer_lag_events[30m])) > 10000
        for: 30m
        labels: { severity: ticket }
        annotations: { summary: The trainer does not keep up with the events. }

      - alert: TiderankPublishingRefused
        expr: |
          increase(tiderank_trainer_refused_models_total[1h]) > 0
            or increase(tiderank_index_refused_total[1h]) > 0
        labels: { severity: ticket }
        annotations: { summary: A model or an index failed its checks. The old one is served. }

      - alert: TiderankReplicaStale
        expr: rate(tiderank_refresh_failures_total[5m]) > 0.1
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} cannot load what is published." }

      - alert: TiderankWorseThanTrending
        expr: |
          max by (job) (tiderank_live_ndcg{list="tiderank"})
            < 0.8 * max by (job) (tiderank_live_ndcg{list="trending"})
        for: 2h
        labels: { severity: ticket }
        annotations: { summary: The model foresees events less well than a trending list. }

      - alert: TiderankGpuUnused
        expr: tiderank_gpu_check_failed == 1
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "The GPU path of the {{ $labels.path }} failed; a slower one runs." }
