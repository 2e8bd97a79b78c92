# docs/runbook.md has a section for each alert. The thresholds are a start: fit them to your traffic.
# Every replica reports the same value for a gauge of the deployment, so gauges take `max`, and counters `sum`.
groups:
  - name: synedrix-service
    rules:
      - alert: SynedrixDown
        expr: max by (job) (up{job=~"synedrix.*"}) == 0 or absent(up{job=~"synedrix.*"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica answers Prometheus.
      - alert: SynedrixReplicaDown
        expr: up{job=~"synedrix.*"} == 0 and on (job) max by (job) (up) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
      - alert: SynedrixReplicaRestarting
        expr: changes(synedrix_process_start_time_seconds[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."
      - alert: SynedrixDatabaseUnreachable
        # A replica leaves this gauge out when its query fails or takes over 2 seconds.
        expr: up{job=~"synedrix.*"} == 1 unless on (job, instance) synedrix_runs_queued
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} gets no timely answer from the database."
      - alert: SynedrixQueueBackedUp
        expr: max by (job) (synedrix_runs_queued) > 100
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} runs wait for a slot."

  - name: synedrix-waiting
    rules:
      - alert: SynedrixApprovalsPilingUp
        expr: max by (job) (synedrix_approvals_pending) > 50
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} approvals wait for a decision."
      - alert: SynedrixApprovalOverdue
        expr: max by (job) (synedrix_approvals_oldest_age_seconds) > 4 * 3600
        labels: { severity: warning }
        annotations:
          summary: An approval has waited for {{ $value | humanizeDuration }}.
      - alert: SynedrixStopStillInForce
        expr: max by (job) (synedrix_stops_in_force) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A stop has been in force for over an hour.
      - alert: SynedrixPolicyServerUnavailable
        # A run does not count as waiting while it asks again, and that must not restart the `for`.
        expr: max by (job) (max_over_time(synedrix_runs_waiting{kind="policy"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Runs wait because the policy server gives no verdict.
      - alert: SynedrixToolCallbacksPilingUp
        expr: max by (job) (synedrix_runs_waiting{kind="callback"}) > 100
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} runs wait for a tool to call back."
      - alert: SynedrixDeliveriesFailing
        expr: max by (job, target) (synedrix_deliveries_oldest_failing_age_seconds) > 600
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A delivery to {{ $labels.target }} is {{ $value | humanizeDuration }} late.
      - alert: SynedrixDeliveryGivenUp
        expr: sum by (job, target) (increase(synedrix_deliveries_total{outcome="failed"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: A delivery to {{ $labels.target }} will not be tried again.

  - name: synedrix-agents
    rules:
      - alert: SynedrixUnauthorizedCall
        expr: sum by (job, agent) (increase(synedrix_denials_total{kind="unauthorized"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} asked for a tool outside its scope."
      - alert: SynedrixManyDenials
        expr: sum by (job, agent) (increase(synedrix_denials_total{kind="denied"}[15m])) > 10
        labels: { severity: warning }
        annotations:
          summary: Over 10 calls of {{ $labels.agent }} were denied in 15 minutes.
      - alert: SynedrixRunsFailing
        expr: |
          sum by (job, agent) (increase(synedrix_run_duration_seconds_count{status="failed"}[15m])) >= 5
          and
          sum by (job, agent) (increase(synedrix_run_duration_seconds_count{status="failed"}[15m]))
            / sum by (job, agent) (increase(synedrix_run_duration_seconds_count[15m])) > 0.2
        labels: { severity: warning }
        annotations:
          summary: Over a fifth of the runs of {{ $labels.agent }} fail.
      - alert: SynedrixRunSetAside
        expr: sum by (job) (increase(synedrix_run_failures_total{code="recovery_exhausted"}[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: A run was ended because it kept losing its replica.
      - alert: SynedrixBudgetSpent
        expr: sum by (job) (increase(synedrix_run_failures_total{code="budget_exceeded"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Runs fail because a budget is spent.
      - alert: SynedrixCostHigh
        expr: sum by (job, agent) (increase(synedrix_agent_cost_usd_total[1h])) > 20
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} has cost over 20 USD in an hour."
