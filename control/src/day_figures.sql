-- The last 24 hours in production: of each tool, of an agent's model calls, and with neither, of all its steps.
-- day_figures.rs fills in which calls.
WITH calls AS (
    SELECT agent, coalesce(tool, '') AS tool, model IS NOT NULL AS is_model, failure_class, duration_ms, steps
    FROM {calls}
), summed AS (
    SELECT agent, tool, is_model, health(failure_class, duration_ms, steps) AS h,
           sum(duration_ms * steps) / sum(steps) FILTER (WHERE duration_ms IS NOT NULL) AS mean_ms,
           percentile(duration_ms, 0.5, steps) FILTER (WHERE failure_class = 'TIMEOUT') AS timed_out_median_ms
    FROM calls
    GROUP BY GROUPING SETS ((agent, tool, is_model), (agent))
)
SELECT agent, tool, coalesce(is_model, false) AS is_model, mean_ms, timed_out_median_ms, h['p95_ms'] AS p95_ms,
       h['steps'] AS calls, h['failed_calls'] AS failed_calls, h['timeouts'] AS timeouts,
       h['tool_errors'] AS tool_errors, h['empty_outputs'] AS empty_outputs, h['model_errors'] AS model_errors,
       h['truncated'] AS truncated, h['low_scores'] AS low_scores
FROM summed
