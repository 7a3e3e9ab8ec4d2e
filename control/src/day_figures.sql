-- The last 24 hours in production: of each tool, of an agent's model calls, and with neither, of all its steps.
SELECT agent, tool, coalesce(is_model, false) AS is_model, sum(steps) AS calls,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'TIMEOUT'), 0) AS timeouts,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'TOOL_ERROR'), 0) AS tool_errors,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'EMPTY_OUTPUT'), 0) AS empty_outputs,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'MODEL_ERROR'), 0) AS model_errors,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'TRUNCATED'), 0) AS truncated,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'SCORE_LOW'), 0) AS low_scores,
       sum(duration_ms * steps) / sum(steps) FILTER (WHERE duration_ms IS NOT NULL) AS mean_ms,
       percentile(duration_ms, 0.95, steps) AS p95_ms,
       percentile(duration_ms, 0.5, steps) FILTER (WHERE failure_class = 'TIMEOUT') AS timed_out_median_ms
FROM (
    SELECT agent, coalesce(tool, '') AS tool, model IS NOT NULL AS is_model, failure_class, duration_ms, steps
    FROM call_panes
    WHERE start >= $day_since AND non_production IS NULL AND ($agent = '' OR agent = $agent)
)
GROUP BY GROUPING SETS ((agent, tool, is_model), (agent))
