# Prometheus alert rules for firn, tested by alerts.test.yml.
groups:
  - name: firn
    rules:
      - alert: FirnDown
        expr: up{job="firn"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The node does not answer, or refuses Prometheus. Read its log.

      - alert: FirnShardStalled
        expr: increase(firn_shard_stalls_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A shard stalled. Read the log, and check the disk and the cores.

      - alert: FirnAppendsSlow
        expr: histogram_quantile(0.99, rate(firn_append_latency_seconds_bucket[5m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The p99 of appends is above 250 ms. Run `firn tune`, and check the disk.

      - alert: FirnReadsFailing
        expr: increase(firn_read_errors_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Reads met damage, or a failing disk or bucket. Read the log, and run `firn check`.

      - alert: FirnDiskFull
        expr: firn_disk_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Appends are refused for lack of space. See docs/outages.md.

      - alert: FirnDiskPressure
        expr: firn_disk_pressure == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Eviction cannot get the disk below disk.eviction.threshold. See docs/outages.md.

      - alert: FirnOffloadFailing
        expr: increase(firn_offload_errors_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Offloads keep failing. The log has the cause.

      # Twice the default of offload.max.lag.ms.
      - alert: FirnOffloadBehind
        expr: firn_offload_pending_age_seconds > 2 * 3600
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Records older than two hours are not in the bucket, and would go with the machine.

      - alert: FirnPartitionFenced
        expr: firn_fenced_partitions > 0
        labels: { severity: critical }
        annotations:
          summary: Another writer has replaced a head in the bucket. Find the other node.

      - alert: FirnCheckFindings
        expr: sum without (kind, tier) (firn_check_findings{kind!="orphan"}) > 0
        labels: { severity: critical }
        annotations:
          summary: A check found data missing or wrong. Run `firn check --admin URL --last`.

      - alert: FirnCheckOrphans
        expr: sum without (kind, tier) (firn_check_findings{kind="orphan"}) > 0
        labels: { severity: warning }
        annotations:
          summary: A check found files or objects that nothing refers to. See docs/check.md.

      # The metric is 0 after a start, so the wait covers one check.interval.ms, six hours by default.
      - alert: FirnCheckOverdue
        expr: time() - firn_check_completed_timestamp_seconds{depth="shallow"} > 13 * 3600
        for: 7h
        labels: { severity: warning }
        annotations:
          summary: Scheduled checks do not complete. Run `firn check --admin URL --last`.

      - alert: FirnCompactionFailing
        expr: increase(firn_compaction_errors_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: Compaction met damage or a disk error. Read the log, and run `firn check`.

      - alert: FirnLimitNear
        expr: firn_limit_used / firn_limit > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 90% of {{ $labels.setting }} is taken.

      - alert: FirnLimitRefusing
        expr: increase(firn_limit_refusals_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Clients keep being refused by {{ $labels.setting }}.

      - alert: FirnSignInFailures
        expr: rate(firn_auth_failures_total[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Sign-ins keep failing on the {{ $labels.listener }} listener.

      - alert: FirnRequestsDenied
        expr: rate(firn_auth_denials_total[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A user of the {{ $labels.listener }} listener keeps asking for what it is not granted.

      # The metric is 0 without TLS.
      - alert: FirnCertificateExpiring
        expr: (firn_tls_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: The TLS certificate has less than 14 days left. Replace its files.

      - alert: FirnTlsStale
        expr: firn_tls_stale == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The new TLS files cannot be used, so the earlier ones stay in force. The log says why.
