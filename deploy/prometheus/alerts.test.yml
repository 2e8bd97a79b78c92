# Run with `promtool test rules alerts.test.yml`. Samples are a minute apart, and a and b are two replicas.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one replica goes, and then the other
    interval: 1m
    input_series:
      - series: up{job="synedrix",instance="a"}
        values: 0x20
      - series: up{job="synedrix",instance="b"}
        values: 1x9 0x10
    alert_rule_test:
      - { eval_time: 4m, alertname: SynedrixReplicaDown, exp_alerts: [] }
      - eval_time: 6m
        alertname: SynedrixReplicaDown
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning, instance: a }
            exp_annotations: { summary: a does not answer Prometheus. }
      - { eval_time: 11m, alertname: SynedrixDown, exp_alerts: [] }
      - eval_time: 13m
        alertname: SynedrixDown
        exp_alerts:
          - exp_labels: { job: synedrix, severity: critical }
            exp_annotations: { summary: No replica answers Prometheus. }
      - { eval_time: 13m, alertname: SynedrixReplicaDown, exp_alerts: [] }

  - name: no replica is discovered at all
    interval: 1m
    input_series: []
    alert_rule_test:
      - eval_time: 3m
        alertname: SynedrixDown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No replica answers Prometheus. }

  - name: one restart is an upgrade, and three are a loop
    interval: 1m
    input_series:
      - series: synedrix_process_start_time_seconds{job="synedrix",instance="a"}
        values: 1 1 2 2 3 3 4 4
      - series: synedrix_process_start_time_seconds{job="synedrix",instance="b"}
        values: 1 1 2x5
    alert_rule_test:
      - { eval_time: 5m, alertname: SynedrixReplicaRestarting, exp_alerts: [] }
      - eval_time: 7m
        alertname: SynedrixReplicaRestarting
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning, instance: a }
            exp_annotations: { summary: a has restarted 3 times in 30 minutes. }

  - name: a replica that answers without its gauges has lost the database
    interval: 1m
    input_series:
      - series: up{job="synedrix",instance="a"}
        values: 1x10
      - series: up{job="synedrix",instance="b"}
        values: 1x10
      - series: synedrix_runs_queued{job="synedrix",instance="a"}
        values: 0 0 stale
      - series: synedrix_runs_queued{job="synedrix",instance="b"}
        values: 0x10
    alert_rule_test:
      - { eval_time: 3m, alertname: SynedrixDatabaseUnreachable, exp_alerts: [] }
      - eval_time: 5m
        alertname: SynedrixDatabaseUnreachable
        exp_alerts:
          - exp_labels: { job: synedrix, severity: critical, instance: a }
            exp_annotations: { summary: a gets no timely answer from the database. }

  - name: the queue is not counted once for each replica
    interval: 1m
    input_series:
      - series: synedrix_runs_queued{job="synedrix",instance="a"}
        values: 60x19 150x20
      - series: synedrix_runs_queued{job="synedrix",instance="b"}
        values: 60x19 150x20
    alert_rule_test:
      - { eval_time: 19m, alertname: SynedrixQueueBackedUp, exp_alerts: [] }
      - { eval_time: 29m, alertname: SynedrixQueueBackedUp, exp_alerts: [] }
      - eval_time: 31m
        alertname: SynedrixQueueBackedUp
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning }
            exp_annotations: { summary: 150 runs wait for a slot. }

  - name: approvals are not counted once for each replica
    interval: 1m
    input_series:
      - series: synedrix_approvals_pending{job="synedrix",instance="a"}
        values: 30x19 80x20
      - series: synedrix_approvals_pending{job="synedrix",instance="b"}
        values: 30x19 80x20
    alert_rule_test:
      - { eval_time: 19m, alertname: SynedrixApprovalsPilingUp, exp_alerts: [] }
      - { eval_time: 34m, alertname: SynedrixApprovalsPilingUp, exp_alerts: [] }
      - eval_time: 36m
        alertname: SynedrixApprovalsPilingUp
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning }
            exp_annotations: { summary: 80 approvals wait for a decision. }

  - name: an approval grows old, and is decided
    interval: 1m
    input_series:
      - series: synedrix_approvals_oldest_age_seconds{job="synedrix",instance="a"}
        values: 14280+60x5 0
      - series: synedrix_approvals_oldest_age_seconds{job="synedrix",instance="b"}
        values: 14280+60x5 0
    alert_rule_test:
      - { eval_time: 2m, alertname: SynedrixApprovalOverdue, exp_alerts: [] }
      - eval_time: 5m
        alertname: SynedrixApprovalOverdue
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning }
            exp_annotations: { summary: An approval has waited for 4h 3m 0s. }
      - { eval_time: 6m, alertname: SynedrixApprovalOverdue, exp_alerts: [] }

  - name: a stop is forgotten, and then lifted
    interval: 1m
    input_series:
      - series: synedrix_stops_in_force{job="synedrix",instance="a"}
        values: 1x65 0x5
      - series: synedrix_stops_in_force{job="synedrix",instance="b"}
        values: 1x65 0x5
    alert_rule_test:
      - { eval_time: 59m, alertname: SynedrixStopStillInForce, exp_alerts: [] }
      - eval_time: 61m
        alertname: SynedrixStopStillInForce
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning }
            exp_annotations: { summary: A stop has been in force for over an hour. }
      - { eval_time: 67m, alertname: SynedrixStopStillInForce, exp_alerts: [] }

  - name: a run that keeps asking the policy server is still waiting
    interval: 1m
    input_series:
      - series: synedrix_runs_waiting{job="synedrix",instance="a",kind="policy"}
        values: 1 1 0 1 1 0 1 1 0x10
      - series: synedrix_runs_waiting{job="synedrix",instance="b",kind="policy"}
        values: 1 1 0 1 1 0 1 1 0x10
      - series: synedrix_runs_waiting{job="synedrix",instance="a",kind="stop"}
        values: 9x20
    alert_rule_test:
      - { eval_time: 4m, alertname: SynedrixPolicyServerUnavailable, exp_alerts: [] }
      - eval_time: 6m
        alertname: SynedrixPolicyServerUnavailable
        exp_alerts:
          - exp_labels: { job: synedrix, severity: critical }
            exp_annotations: { summary: Runs wait because the policy server gives no verdict. }
      - { eval_time: 15m, alertname: SynedrixPolicyServerUnavailable, exp_alerts: [] }

  - name: tools stop calling back
    interval: 1m
    input_series:
      - series: synedrix_runs_waiting{job="synedrix",instance="a",kind="callback"}
        values: 60x39 200x40
      - series: synedrix_runs_waiting{job="synedrix",instance="b",kind="callback"}
        values: 60x39 200x40
    alert_rule_test:
      - { eval_time: 69m, alertname: SynedrixToolCallbacksPilingUp, exp_alerts: [] }
      - eval_time: 71m
        alertname: SynedrixToolCallbacksPilingUp
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning }
            exp_annotations: { summary: 200 runs wait for a tool to call back. }

  - name: the gateway is away
    interval: 1m
    input_series:
      - series: synedrix_deliveries_oldest_failing_age_seconds{job="synedrix",instance="a",target="hitl_gateway"}
        values: 0+60x15
      - series: synedrix_deliveries_oldest_failing_age_seconds{job="synedrix",instance="b",target="hitl_gateway"}
        values: 0+60x15
      - series: synedrix_deliveries_oldest_failing_age_seconds{job="synedrix",instance="a",target="events"}
        values: 0x15
    alert_rule_test:
      - { eval_time: 10m, alertname: SynedrixDeliveriesFailing, exp_alerts: [] }
      - eval_time: 13m
        alertname: SynedrixDeliveriesFailing
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning, target: hitl_gateway }
            exp_annotations: { summary: A delivery to hitl_gateway is 13m 0s late. }

  - name: one delivery is given up, among many retries
    interval: 1m
    input_series:
      - series: synedrix_deliveries_total{job="synedrix",instance="a",target="callback",outcome="failed"}
        values: 0x4 1x70
      - series: synedrix_deliveries_total{job="synedrix",instance="a",target="events",outcome="retrying"}
        values: 0+5x75
    alert_rule_test:
      - { eval_time: 4m, alertname: SynedrixDeliveryGivenUp, exp_alerts: [] }
      - eval_time: 6m
        alertname: SynedrixDeliveryGivenUp
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning, target: callback }
            exp_annotations: { summary: A delivery to callback will not be tried again. }
      - { eval_time: 70m, alertname: SynedrixDeliveryGivenUp, exp_alerts: [] }

  - name: the first call out of scope is seen, and a restart is not one
    interval: 1m
    input_series:
      - series: synedrix_denials_total{job="synedrix",instance="a",agent="refunds",kind="unauthorized"}
        values: 0x4 1x20 0x10
    alert_rule_test:
      - { eval_time: 4m, alertname: SynedrixUnauthorizedCall, exp_alerts: [] }
      - eval_time: 6m
        alertname: SynedrixUnauthorizedCall
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning, agent: refunds }
            exp_annotations: { summary: refunds asked for a tool outside its scope. }
      - { eval_time: 6m, alertname: SynedrixManyDenials, exp_alerts: [] }
      - { eval_time: 30m, alertname: SynedrixUnauthorizedCall, exp_alerts: [] }

  - name: denials add up across replicas
    interval: 1m
    input_series:
      - series: synedrix_denials_total{job="synedrix",instance="a",agent="refunds",kind="denied"}
        values: 0x19 7x5
      - series: synedrix_denials_total{job="synedrix",instance="b",agent="refunds",kind="denied"}
        values: 0x19 7x5
      - series: synedrix_denials_total{job="synedrix",instance="a",agent="triage",kind="denied"}
        values: 0x19 7x5
    alert_rule_test:
      - { eval_time: 19m, alertname: SynedrixManyDenials, exp_alerts: [] }
      - eval_time: 22m
        alertname: SynedrixManyDenials
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning, agent: refunds }
            exp_annotations: { summary: Over 10 calls of refunds were denied in 15 minutes. }
      - { eval_time: 22m, alertname: SynedrixUnauthorizedCall, exp_alerts: [] }

  - name: failures must be both many and a large share
    interval: 1m
    input_series:
      - series: synedrix_run_duration_seconds_count{job="synedrix",instance="a",agent="refunds",status="failed"}
        values: 0+1x20
      - series: synedrix_run_duration_seconds_count{job="synedrix",instance="b",agent="refunds",status="succeeded"}
        values: 0+2x20
      - series: synedrix_run_duration_seconds_count{job="synedrix",instance="a",agent="busy",status="failed"}
        values: 0+1x20
      - series: synedrix_run_duration_seconds_count{job="synedrix",instance="b",agent="busy",status="succeeded"}
        values: 0+50x20
      - series: synedrix_run_duration_seconds_count{job="synedrix",instance="a",agent="rare",status="failed"}
        values: 0x9 1x10
    alert_rule_test:
      - { eval_time: 2m, alertname: SynedrixRunsFailing, exp_alerts: [] }
      - eval_time: 16m
        alertname: SynedrixRunsFailing
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning, agent: refunds }
            exp_annotations: { summary: Over a fifth of the runs of refunds fail. }

  - name: each cause of failure has its own alert
    interval: 1m
    input_series:
      - series: synedrix_run_failures_total{job="synedrix",instance="a",code="recovery_exhausted"}
        values: 0x4 1x20
      - series: synedrix_run_failures_total{job="synedrix",instance="b",code="budget_exceeded"}
        values: 0x9 3x15
      - series: synedrix_run_failures_total{job="synedrix",instance="a",code="graph_error"}
        values: 0+1x25
    alert_rule_test:
      - { eval_time: 4m, alertname: SynedrixRunSetAside, exp_alerts: [] }
      - eval_time: 6m
        alertname: SynedrixRunSetAside
        exp_alerts:
          - exp_labels: { job: synedrix, severity: critical }
            exp_annotations: { summary: A run was ended because it kept losing its replica. }
      - { eval_time: 6m, alertname: SynedrixBudgetSpent, exp_alerts: [] }
      - eval_time: 11m
        alertname: SynedrixBudgetSpent
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning }
            exp_annotations: { summary: Runs fail because a budget is spent. }

  - name: cost adds up across replicas, and through a restart
    interval: 1m
    input_series:
      - series: synedrix_agent_cost_usd_total{job="synedrix",instance="a",agent="refunds"}
        values: 0+0.2x70
      - series: synedrix_agent_cost_usd_total{job="synedrix",instance="b",agent="refunds"}
        values: 0+0.2x30 0+0.2x40
      - series: synedrix_agent_cost_usd_total{job="synedrix",instance="a",agent="triage"}
        values: 500+0.2x70
    alert_rule_test:
      - { eval_time: 40m, alertname: SynedrixCostHigh, exp_alerts: [] }
      - eval_time: 65m
        alertname: SynedrixCostHigh
        exp_alerts:
          - exp_labels: { job: synedrix, severity: warning, agent: refunds }
            exp_annotations: { summary: refunds has cost over 20 USD in an hour. }
