-- A session is priced if it has a cost and no unpriced step. What the failed ones cost counts too.
SELECT "day", agent, tenant, model, sessions, priced_sessions, successes, cost_nanos,
       CAST(cost_nanos AS DOUBLE) / 1e9 AS cost_usd,
       CAST(cost_nanos AS DOUBLE) / 1e9 / nullif(successes, 0) AS cost_per_success_usd
FROM (
    SELECT "day", agent, tenant, model, count(*) AS sessions,
           count(*) FILTER (WHERE is_priced) AS priced_sessions,
           count(*) FILTER (WHERE is_priced AND is_success) AS successes,
           sum(cost_nanos) FILTER (WHERE is_priced) AS cost_nanos
    FROM (
        SELECT CAST(ended_at AS DATE) AS "day", agent, tenant, model, cost_nanos,
               cost_nanos IS NOT NULL AND unpriced_steps = 0 AS is_priced,
               succeeded AS is_success
        FROM sessions
    )
    GROUP BY "day", agent, tenant, model
)
