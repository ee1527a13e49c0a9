# For `promtool test rules`. Each alert is silent at first, and then fires for the instance "bad" alone.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{instance="bad", job="firn"}', values: 0x10 }
      - { series: 'up{instance="good", job="firn"}', values: 1 0 1x8 }
    alert_rule_test:
      - { alertname: FirnDown, eval_time: 1m }
      - alertname: FirnDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical, job: firn }
            exp_annotations:
              summary: The node does not answer, or refuses Prometheus. Read its log.

  - interval: 1m
    input_series:
      - { series: 'firn_shard_stalls_total{instance="bad"}', values: 0x4 1x5 }
      - { series: 'firn_shard_stalls_total{instance="good"}', values: 3x10 }
    alert_rule_test:
      - { alertname: FirnShardStalled, eval_time: 4m }
      - alertname: FirnShardStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: A shard stalled. Read the log, and check the disk and the cores.

  - interval: 1m
    input_series:
      - { series: 'firn_append_latency_seconds_bucket{instance="bad", le="0.1"}', values: 0+90x20 }
      - { series: 'firn_append_latency_seconds_bucket{instance="good", le="0.1"}', values: 0+100x20 }
      - { series: 'firn_append_latency_seconds_bucket{instance="bad", le="1"}', values: 0+100x20 }
      - { series: 'firn_append_latency_seconds_bucket{instance="good", le="1"}', values: 0+100x20 }
      - { series: 'firn_append_latency_seconds_bucket{instance="bad", le="+Inf"}', values: 0+100x20 }
      - { series: 'firn_append_latency_seconds_bucket{instance="good", le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - { alertname: FirnAppendsSlow, eval_time: 14m }
      - alertname: FirnAppendsSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The p99 of appends is above 250 ms. Run `firn tune`, and check the disk.

  - interval: 1m
    input_series:
      - { series: 'firn_read_errors_total{instance="bad"}', values: 0x4 1x5 }
      - { series: 'firn_read_errors_total{instance="good"}', values: 7x4 0x5 }
    alert_rule_test:
      - { alertname: FirnReadsFailing, eval_time: 4m }
      - alertname: FirnReadsFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: Reads met damage, or a failing disk or bucket. Read the log, and run `firn check`.

  - interval: 1m
    input_series:
      - { series: 'firn_disk_full{instance="bad"}', values: 1x5 }
      - { series: 'firn_disk_full{instance="good"}', values: 1 0x4 }
    alert_rule_test:
      - { alertname: FirnDiskFull, eval_time: 0m }
      - alertname: FirnDiskFull
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: Appends are refused for lack of space. See docs/outages.md.

  - interval: 1m
    input_series:
      - { series: 'firn_disk_pressure{instance="bad"}', values: 1x20 }
      - { series: 'firn_disk_pressure{instance="good"}', values: 1x9 0 1x9 }
    alert_rule_test:
      - { alertname: FirnDiskPressure, eval_time: 14m }
      - alertname: FirnDiskPressure
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: Eviction cannot get the disk below disk.eviction.threshold. See docs/outages.md.

  - interval: 1m
    input_series:
      - { series: 'firn_offload_errors_total{instance="bad"}', values: 0+6x20 }
      - { series: 'firn_offload_errors_total{instance="good"}', values: 0 5x19 }
    alert_rule_test:
      - { alertname: FirnOffloadFailing, eval_time: 14m }
      - alertname: FirnOffloadFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: Offloads keep failing. The log has the cause.

  - interval: 1m
    input_series:
      - { series: 'firn_offload_pending_age_seconds{instance="bad"}', values: 7260+60x15 }
      - { series: 'firn_offload_pending_age_seconds{instance="good"}', values: 3000+60x15 }
    alert_rule_test:
      - { alertname: FirnOffloadBehind, eval_time: 9m }
      - alertname: FirnOffloadBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: Records older than two hours are not in the bucket, and would go with the machine.

  - interval: 1m
    input_series:
      - { series: 'firn_fenced_partitions{instance="bad"}', values: 0 1 }
      - { series: 'firn_fenced_partitions{instance="good"}', values: 0 0 }
    alert_rule_test:
      - { alertname: FirnPartitionFenced, eval_time: 0m }
      - alertname: FirnPartitionFenced
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: Another writer has replaced a head in the bucket. Find the other node.

  - interval: 1m
    input_series:
      - { series: 'firn_check_findings{instance="bad", kind="missing", tier="remote"}', values: 0 1 }
      - { series: 'firn_check_findings{instance="good", kind="missing", tier="remote"}', values: 0 0 }
      - { series: 'firn_check_findings{instance="bad", kind="orphan", tier="remote"}', values: 1 1 }
      - { series: 'firn_check_findings{instance="good", kind="orphan", tier="remote"}', values: 1 1 }
    alert_rule_test:
      - { alertname: FirnCheckFindings, eval_time: 0m }
      - alertname: FirnCheckFindings
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: A check found data missing or wrong. Run `firn check --admin URL --last`.

  - interval: 1m
    input_series:
      - { series: 'firn_check_findings{instance="bad", kind="orphan", tier="remote"}', values: 0 1 }
      - { series: 'firn_check_findings{instance="good", kind="orphan", tier="remote"}', values: 0 0 }
      - { series: 'firn_check_findings{instance="bad", kind="missing", tier="remote"}', values: 1 1 }
      - { series: 'firn_check_findings{instance="good", kind="missing", tier="remote"}', values: 1 1 }
    alert_rule_test:
      - { alertname: FirnCheckOrphans, eval_time: 0m }
      - alertname: FirnCheckOrphans
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: A check found files or objects that nothing refers to. See docs/check.md.

  - interval: 1m
    input_series:
      - { series: 'firn_check_completed_timestamp_seconds{instance="bad", depth="shallow"}', values: 0x1260 }
      - { series: 'firn_check_completed_timestamp_seconds{instance="good", depth="shallow"}', values: 0x1100 66000x160 }
      - { series: 'firn_check_completed_timestamp_seconds{instance="bad", depth="deep"}', values: 0x1260 }
      - { series: 'firn_check_completed_timestamp_seconds{instance="good", depth="deep"}', values: 0x1260 }
    alert_rule_test:
      - { alertname: FirnCheckOverdue, eval_time: 1190m }
      - alertname: FirnCheckOverdue
        eval_time: 1260m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning, depth: shallow }
            exp_annotations:
              summary: Scheduled checks do not complete. Run `firn check --admin URL --last`.

  - interval: 1m
    input_series:
      - { series: 'firn_compaction_errors_total{instance="bad"}', values: 0x4 1x5 }
      - { series: 'firn_compaction_errors_total{instance="good"}', values: 2x10 }
    alert_rule_test:
      - { alertname: FirnCompactionFailing, eval_time: 4m }
      - alertname: FirnCompactionFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: Compaction met damage or a disk error. Read the log, and run `firn check`.

  - interval: 1m
    input_series:
      - { series: 'firn_limit{instance="bad", setting="max.connections"}', values: 100x15 }
      - { series: 'firn_limit{instance="good", setting="max.connections"}', values: 100x15 }
      - { series: 'firn_limit_used{instance="bad", setting="max.connections"}', values: 91x15 }
      - { series: 'firn_limit_used{instance="good", setting="max.connections"}', values: 90x15 }
    alert_rule_test:
      - { alertname: FirnLimitNear, eval_time: 9m }
      - alertname: FirnLimitNear
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning, setting: max.connections }
            exp_annotations:
              summary: More than 90% of max.connections is taken.

  - interval: 1m
    input_series:
      - { series: 'firn_limit_refusals_total{instance="bad", setting="max.connections"}', values: 0+1x15 }
      - { series: 'firn_limit_refusals_total{instance="good", setting="max.connections"}', values: 0 9x14 }
    alert_rule_test:
      - { alertname: FirnLimitRefusing, eval_time: 9m }
      - alertname: FirnLimitRefusing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning, setting: max.connections }
            exp_annotations:
              summary: Clients keep being refused by max.connections.

  - interval: 1m
    input_series:
      - { series: 'firn_auth_failures_total{instance="bad", listener="kafka"}', values: 0+60x15 }
      - { series: 'firn_auth_failures_total{instance="good", listener="kafka"}', values: 0+1x15 }
    alert_rule_test:
      - { alertname: FirnSignInFailures, eval_time: 9m }
      - alertname: FirnSignInFailures
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning, listener: kafka }
            exp_annotations:
              summary: Sign-ins keep failing on the kafka listener.

  - interval: 1m
    input_series:
      - { series: 'firn_auth_denials_total{instance="bad", listener="pulsar"}', values: 0+60x15 }
      - { series: 'firn_auth_denials_total{instance="good", listener="pulsar"}', values: 0+1x15 }
    alert_rule_test:
      - { alertname: FirnRequestsDenied, eval_time: 9m }
      - alertname: FirnRequestsDenied
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning, listener: pulsar }
            exp_annotations:
              summary: A user of the pulsar listener keeps asking for what it is not granted.

  - interval: 1m
    input_series:
      - { series: 'firn_tls_certificate_expiry_timestamp_seconds{instance="bad"}', values: 1209700x5 }
      - { series: 'firn_tls_certificate_expiry_timestamp_seconds{instance="good"}', values: 0x5 }
    alert_rule_test:
      - { alertname: FirnCertificateExpiring, eval_time: 1m }
      - alertname: FirnCertificateExpiring
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The TLS certificate has less than 14 days left. Replace its files.

  - interval: 1m
    input_series:
      - { series: 'firn_tls_stale{instance="bad"}', values: 1x15 }
      - { series: 'firn_tls_stale{instance="good"}', values: 1 0x14 }
    alert_rule_test:
      - { alertname: FirnTlsStale, eval_time: 9m }
      - alertname: FirnTlsStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The new TLS files cannot be used, so the earlier ones stay in force. The log says why.
