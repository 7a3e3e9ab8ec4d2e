# Alert rules for rrsi. They expect its scrape job to be named rrsi.
groups:
  - name: rrsi
    rules:
      - alert: RrsiDown
        expr: up{job="rrsi"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: rrsi does not answer, so agents get no new config and no rollback.

      - alert: RrsiProblem
        expr: rrsi_problem == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: rrsi has a problem with {{ $labels.part }}. /healthz says what it is.

      - alert: RrsiBehind
        expr: rrsi_catching_up == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: rrsi is behind its sources, so it starts and promotes nothing.

      - alert: RrsiNotCommitting
        # With no traffic there is nothing to commit.
        expr: rrsi_commit_age_seconds > 120 and on (job, instance) rrsi_consumer_lag_messages > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A topic has unread messages, and rrsi commits nothing.

      - alert: RrsiRejectingRecords
        expr: |
          sum without (result) (rate(rrsi_records_total{result="rejected"}[10m]))
            / sum without (result) (rate(rrsi_records_total{result!="skipped"}[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the records from {{ $labels.source }} are rejected. The table rejected has the reasons.

  - name: rrsi-agents
    rules:
      - alert: AgentToolFailing
        expr: |
          sum without (failure_class) (increase(rrsi_tool_calls_total{failure_class=~"TIMEOUT|TOOL_ERROR|EMPTY_OUTPUT"}[10m]))
            / (sum without (failure_class) (increase(rrsi_tool_calls_total[10m])) >= 20) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the calls of {{ $labels.agent }}/{{ $labels.tool }} fail.

      - alert: AgentModelFailing
        expr: |
          sum without (failure_class) (increase(rrsi_model_calls_total{failure_class=~"TIMEOUT|MODEL_ERROR"}[10m]))
            / (sum without (failure_class) (increase(rrsi_model_calls_total[10m])) >= 20) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the calls from {{ $labels.agent }} to {{ $labels.model }} fail. The table findings says how.

      - alert: AgentAnswersTruncated
        expr: |
          sum without (failure_class) (increase(rrsi_model_calls_total{failure_class="TRUNCATED"}[10m]))
            / (sum without (failure_class) (increase(rrsi_model_calls_total[10m])) >= 20) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the answers of {{ $labels.model }} to {{ $labels.agent }} are cut off at the token limit.

      - alert: AgentScoreDrifting
        expr: rrsi_drifting == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The scores of {{ $labels.agent }}/{{ $labels.capability }} are below their baseline.

      - alert: AgentCostUnknown
        expr: rrsi_unpriced_steps{period="day"} > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Steps of {{ $labels.agent }} on {{ $labels.model }} have no price, so its cost is too low.

      - alert: UnsafeSuggestionBlocked
        expr: increase(rrsi_regulator_safety_check_total{result="blocked"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The safety anchor has blocked a suggestion. The table verdicts says why.

      - alert: RefinementBudgetNearlySpent
        expr: rrsi_budget_spent_dollars > 0.8 * rrsi_budget_limit_dollars
        labels: {severity: info}
        annotations:
          summary: Most of today's {{ $labels.budget }} budget is spent, so further suggestions may be queued.
