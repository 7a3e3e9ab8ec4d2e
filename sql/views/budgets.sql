-- The load is that of the last five minutes, or of as much of them as there is history for.
WITH load AS (
    SELECT coalesce(sum(steps) / greatest(60.0, to_unixtime(now()) - to_unixtime(min(start))), 0) AS steps_per_second
    FROM panes
    WHERE start >= now() - INTERVAL '5 minutes'
),
limits (budget, usd) AS (
    VALUES ('optimization', $budget_optimization_usd), ('defense', $budget_defense_usd)
),
spend AS (
    SELECT budget,
           sum(cost_nanos) FILTER (WHERE CAST(booked_at AS DATE) = CAST(now() AS DATE)) / 1e9 AS today_usd,
           sum(cost_nanos) / 1e9 AS last_7_days_usd
    FROM refinement_ledger
    WHERE booked_at > now() - INTERVAL '7 days'
    GROUP BY budget
)
SELECT limits.budget, coalesce(today_usd, 0) AS today_usd, coalesce(last_7_days_usd, 0) AS last_7_days_usd,
       round(usd * CASE
           WHEN steps_per_second > $budget_busy_steps_per_second THEN $budget_busy_factor
           WHEN steps_per_second < $budget_quiet_steps_per_second THEN $budget_quiet_factor
           ELSE 1
       END, 9) AS limit_usd,
       round(usd * greatest(1, $budget_busy_factor, $budget_quiet_factor), 9) AS highest_limit_usd,
       steps_per_second
FROM limits LEFT JOIN spend ON spend.budget = limits.budget CROSS JOIN load
