# Prometheus rules for a recorder. Nodes with the same namespace and job labels are one cluster.
groups:
  - name: varroa-recorder
    rules:
      - alert: VarroaQuorumLost
        # Nodes that are all down serve no metric at all.
        expr: max by (namespace, job) (varroa_raft_has_leader) == 0 or absent(varroa_raft_has_leader)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The recorder has no leader, or no node can be scraped.
          description: No lock is granted or renewed. See "A lost quorum" in the runbook.

      - alert: VarroaPaused
        # A node that has just lost its volume knows nothing yet, so only the leader's word counts.
        expr: |
          max by (namespace, job) (max_over_time((varroa_paused and varroa_raft_is_leader == 1)[1m:15s])) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The recorder is paused, and grants no lock.
          description: It was restored, or founded from empty disks. Run varroactl cluster status for the next step.

      - alert: VarroaNodeMissing
        expr: count by (namespace, job) (varroa_raft_voters) < max by (namespace, job) (varroa_raft_voters)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A voting node of the recorder is down.
          description: The cluster has less margin before it loses its quorum. Run varroactl cluster status.

      - alert: VarroaNodeLagging
        # Nodes are scraped at different moments, so a node is compared with where the others were
        # a while ago. One that is cut off does not know that it lags; it is only not ready.
        expr: |
          (
            varroa_raft_applied_index < on (namespace, job) group_left ()
              max by (namespace, job) (varroa_raft_applied_index offset 2m)
            or varroa_node_ready == 0
          )
          and on (namespace, job) varroa_raft_has_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The recorder node {{ $labels.instance }} is not keeping up.
          description: Check its disk and its network, and run varroactl cluster status.

      - alert: VarroaApplyingSlow
        # The gauge shows an entry that does not end, and the counter one that came and went between two scrapes.
        expr: varroa_raft_applying_seconds > 1 or increase(varroa_raft_slow_applies_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The recorder node {{ $labels.instance }} took more than a second to apply a log entry.
          description: On the leader, every call waits meanwhile. See "Applying is slow" in the runbook.

      - alert: VarroaChoresUnfinished
        expr: max by (namespace, job) (varroa_chores and varroa_raft_is_leader == 1) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The recorder has had unfinished chores for 15 minutes.
          description: The locks that they would free stay taken. See "Chores that do not end" in the runbook.

      - alert: VarroaLockStuckReleasing
        # Only the leader's replica is sure to be current. With no "for", an election would end the
        # alert and start it again, so the last answer stands for a minute.
        expr: |
          max by (namespace, job) (
            max_over_time((varroa_lock_oldest_releasing_seconds and varroa_raft_is_leader == 1)[1m:15s])
          ) > 600
        labels: {severity: warning}
        annotations:
          summary: A lock has been releasing for more than 10 minutes.
          description: Its queue stands still. Find it with varroactl locks list, and see "A lock stuck in releasing" in the runbook.

      - alert: VarroaHoldOverdue
        expr: |
          max by (namespace, job) (
            max_over_time((varroa_lock_overdue_seconds and varroa_raft_is_leader == 1)[1m:15s])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: A lock has been held for longer than its owner's warnAfter.
          description: The hold goes on. Find it with varroactl locks list, which marks it as overdue, and ask its holder.

      - alert: VarroaDiskFilling
        # The trend counts only past half full: the log grows and is cut all the time.
        expr: |
          varroa_disk_free_bytes < 0.15 * varroa_disk_size_bytes
          or
          varroa_disk_free_bytes < 0.5 * varroa_disk_size_bytes
            and predict_linear(varroa_disk_free_bytes[1h], 4 * 3600) < varroa_disk_min_free_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ $labels.instance }} is 85% full, or will be short within 4 hours.
          description: Grow the volume before the node turns new work away.

      - alert: VarroaDiskShort
        expr: varroa_disk_free_bytes < varroa_disk_min_free_bytes
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The node {{ $labels.instance }} takes no new work, for want of disk.
          description: See "A disk that is short" in the runbook.

      - alert: VarroaStateFilling
        expr: varroa_state_used_bytes > 0.85 * varroa_state_max_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The state of {{ $labels.instance }} takes 85% of --max-state-size.
          description: At the limit, new work is refused. See "A full state" in the runbook.

      - alert: VarroaCertificateExpiring
        expr: varroa_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.instance }} expires within 7 days.
          description: Replace its file or its Secret. The node needs no restart.
