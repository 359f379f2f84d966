# Cases for "promtool test rules". Each lists all the alerts that fire at a moment, so it shows
# that the others stay quiet too.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a busy cluster whose nodes are scraped at different moments, with one election
    interval: 1m
    input_series:
      - {series: 'varroa_raft_has_leader{job="r",instance="a"}', values: 1x9 0 1x30}
      - {series: 'varroa_raft_has_leader{job="r",instance="b"}', values: 1x9 0 1x30}
      - {series: 'varroa_raft_applied_index{job="r",instance="a"}', values: 50000+60000x40}
      - {series: 'varroa_raft_applied_index{job="r",instance="b"}', values: 0+60000x40}
      - {series: 'varroa_node_ready{job="r",instance="b"}', values: 1x9 0 1x30}
      - {series: 'varroa_raft_voters{job="r",instance="a"}', values: 2x40}
      - {series: 'varroa_raft_voters{job="r",instance="b"}', values: 2x40}
      - {series: 'varroa_disk_size_bytes{job="r",instance="a"}', values: 1000x40}
      - {series: 'varroa_disk_free_bytes{job="r",instance="a"}', values: 990-10x40}
      - {series: 'varroa_disk_min_free_bytes{job="r",instance="a"}', values: 10x40}
      - {series: 'varroa_certificate_expiry_timestamp_seconds{job="r",instance="a"}', values: 700000x40}
    promql_expr_test:
      - {eval_time: 40m, expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', exp_samples: []}

  - name: a lost quorum, beside a cluster that has one
    interval: 1m
    input_series:
      - {series: 'varroa_raft_has_leader{job="r",instance="a"}', values: 1x4 0x20}
      - {series: 'varroa_node_ready{job="r",instance="a"}', values: 1x4 0x20}
      - {series: 'varroa_raft_has_leader{job="other",instance="z"}', values: 1x25}
    promql_expr_test:
      - {eval_time: 5m, expr: &firing 'count without (alertstate, severity) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 6m, expr: *firing, exp_samples: [{labels: '{alertname="VarroaQuorumLost",job="r"}', value: 1}]}
      - {eval_time: 20m, expr: *firing, exp_samples: [{labels: '{alertname="VarroaQuorumLost",job="r"}', value: 1}]}

  - name: all nodes gone
    interval: 1m
    input_series:
      - {series: 'varroa_raft_has_leader{job="r",instance="a"}', values: 1x4 stale}
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="VarroaQuorumLost"}', value: 1}]}

  - name: one node gone
    interval: 1m
    input_series:
      - &leader {series: 'varroa_raft_has_leader{job="r",instance="a"}', values: 1x90}
      - {series: 'varroa_raft_voters{job="r",instance="a"}', values: 3x20}
      - {series: 'varroa_raft_voters{job="r",instance="b"}', values: 3x20}
      - {series: 'varroa_raft_voters{job="r",instance="c"}', values: 3x4 stale}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [{labels: '{alertname="VarroaNodeMissing",job="r"}', value: 1}]}

  - name: a node that applies too slowly, and one that is cut off
    interval: 1m
    input_series:
      - *leader
      - {series: 'varroa_raft_applied_index{job="r",instance="a"}', values: 0+100x30}
      - {series: 'varroa_raft_applied_index{job="r",instance="b"}', values: 0+50x30}
      - {series: 'varroa_node_ready{job="r",instance="c"}', values: 1x14 0x15}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 10m, expr: *firing, exp_samples: [&slow {labels: '{alertname="VarroaNodeLagging",job="r",instance="b"}', value: 1}]}
      - {eval_time: 20m, expr: *firing, exp_samples: [*slow, {labels: '{alertname="VarroaNodeLagging",job="r",instance="c"}', value: 1}]}

  - name: a lock stuck in releasing, which a stale follower still shows after it is freed
    interval: 1m
    input_series:
      - *leader
      - {series: 'varroa_raft_is_leader{job="r",instance="a"}', values: 1x30}
      - {series: 'varroa_raft_is_leader{job="r",instance="b"}', values: 0x30}
      - {series: 'varroa_lock_oldest_releasing_seconds{job="r",instance="a"}', values: 0+60x15 0x15}
      - {series: 'varroa_lock_oldest_releasing_seconds{job="r",instance="b"}', values: 0+60x30}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="VarroaLockStuckReleasing",job="r"}', value: 1}]}
      - {eval_time: 18m, expr: *firing, exp_samples: []}

  - name: a hold that is overdue for five minutes
    interval: 1m
    input_series:
      - *leader
      - {series: 'varroa_raft_is_leader{job="r",instance="a"}', values: 1x30}
      - {series: 'varroa_lock_overdue_seconds{job="r",instance="a"}', values: 0x5 60+60x4 0x15}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="VarroaHoldOverdue",job="r"}', value: 1}]}
      - {eval_time: 14m, expr: *firing, exp_samples: []}

  - name: disks that are nearly full, filling fast, short, and steady
    interval: 1m
    input_series:
      - *leader
      - {series: 'varroa_disk_size_bytes{job="r",instance="a"}', values: 1000x30}
      - {series: 'varroa_disk_free_bytes{job="r",instance="a"}', values: 140x24 5x5}
      - {series: 'varroa_disk_min_free_bytes{job="r",instance="a"}', values: 10x30}
      - {series: 'varroa_disk_size_bytes{job="r",instance="b"}', values: 1000x30}
      - {series: 'varroa_disk_free_bytes{job="r",instance="b"}', values: 490-3x30}
      - {series: 'varroa_disk_min_free_bytes{job="r",instance="b"}', values: 10x30}
      - {series: 'varroa_disk_size_bytes{job="r",instance="c"}', values: 1000x30}
      - {series: 'varroa_disk_free_bytes{job="r",instance="c"}', values: 300x30}
      - {series: 'varroa_disk_min_free_bytes{job="r",instance="c"}', values: 10x30}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - &full {labels: '{alertname="VarroaDiskFilling",job="r",instance="a"}', value: 1}
          - &fast {labels: '{alertname="VarroaDiskFilling",job="r",instance="b"}', value: 1}
      - {eval_time: 26m, expr: *firing, exp_samples: [*full, *fast, {labels: '{alertname="VarroaDiskShort",job="r",instance="a"}', value: 1}]}

  - name: an entry that does not end, and a slow one between two scrapes
    interval: 1m
    input_series:
      - *leader
      - {series: 'varroa_raft_applying_seconds{job="r",instance="a"}', values: 0 0.01 0 30 90 0x15}
      - {series: 'varroa_raft_slow_applies_total{job="r",instance="b"}', values: 0x5 1x14}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - {eval_time: 3m, expr: *firing, exp_samples: [{labels: '{alertname="VarroaApplyingSlow",job="r",instance="a"}', value: 1}]}
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="VarroaApplyingSlow",job="r",instance="b"}', value: 1}]}
      - {eval_time: 18m, expr: *firing, exp_samples: []}

  - name: chores that pause once and then never end, and a state that fills
    interval: 1m
    input_series:
      - {series: 'varroa_raft_has_leader{job="r",instance="a"}', values: 1x30}
      - {series: 'varroa_raft_is_leader{job="r",instance="a"}', values: 1x30}
      - {series: 'varroa_chores{job="r",instance="a"}', values: 2x4 0 1x24}
      - {series: 'varroa_state_used_bytes{job="r",instance="a"}', values: 80x9 90x20}
      - {series: 'varroa_state_max_bytes{job="r",instance="a"}', values: 100x30}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing, exp_samples: []}
      - {eval_time: 22m, expr: *firing, exp_samples: [&chores {labels: '{alertname="VarroaChoresUnfinished",job="r"}', value: 1}]}
      - {eval_time: 26m, expr: *firing, exp_samples: [*chores, {labels: '{alertname="VarroaStateFilling",job="r",instance="a"}', value: 1}]}

  - name: a certificate with six days left
    interval: 1m
    input_series:
      - *leader
      - {series: 'varroa_certificate_expiry_timestamp_seconds{job="r",instance="a"}', values: 518400x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: VarroaCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, job: r, instance: a}
            exp_annotations:
              summary: The certificate of a expires within 7 days.
              description: Replace its file or its Secret. The node needs no restart.

  - name: a cluster that stays paused, beside one that is initialized at once
    interval: 1m
    input_series:
      - *leader
      - {series: 'varroa_raft_is_leader{job="r",instance="a"}', values: 1x20}
      - {series: 'varroa_paused{job="r",instance="a"}', values: 1x9 0x10}
      - {series: 'varroa_raft_is_leader{job="other",instance="z"}', values: 1x20}
      - {series: 'varroa_paused{job="other",instance="z"}', values: 1 0x19}
      - {series: 'varroa_paused{job="other",instance="y"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: [{labels: '{alertname="VarroaPaused",job="r"}', value: 1}]}
      - {eval_time: 12m, expr: *firing, exp_samples: []}
