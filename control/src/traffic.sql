-- An agent's production sessions within a scope. An empty list is no limit.
WITH recent AS (
    SELECT min(started_at) AS started_at, max(score) AS score,
           bool_and(outcome_failure_free(agent, score, signals, unrecovered, loop_repeats, ending, blank_tools)) AS failure_free
    FROM session_summaries
    WHERE ended_at >= CAST($since AS TIMESTAMP) AND coalesce(agent, 'default') = $agent AND non_production IS NULL
      AND (empty($tenants) OR array_has($tenants, tenant))
      AND (empty($capabilities) OR array_has($capabilities, coalesce(capability, 'default')))
    GROUP BY session_hash
)
SELECT count(*) AS sessions, (to_unixtime(now()) - to_unixtime(min(started_at))) / 86400.0 AS days,
       count(score) AS scored, avg(score) AS mean_score, var_pop(score) AS score_variance,
       avg(CAST(failure_free AS INT)) AS failure_free_share,
       (SELECT sum(steps) FROM panes WHERE start >= CAST($since AS TIMESTAMP) AND agent = $agent AND tool = $tool AND NOT non_production) AS tool_calls
FROM recent
