-- Each tool and model that was called in the last 24 hours, the busiest first. Only failures in production count.
SELECT agent, coalesce(tool_name, model_name) AS tool, model_name IS NOT NULL AS is_model, sum(steps) AS calls,
       coalesce(sum(steps) FILTER (WHERE is_recent), 0) AS calls_in_the_hour,
       coalesce(sum(steps) FILTER (WHERE is_recent AND is_failure), 0) AS failures_in_the_hour,
       coalesce(sum(steps) FILTER (WHERE is_recent AND failure_class = 'EMPTY_OUTPUT'), 0) AS blanks_in_the_hour
FROM (
    SELECT agent, tool AS tool_name, model AS model_name, failure_class, steps,
           start >= now() - INTERVAL '1 hour' AND non_production IS NULL AS is_recent, is_failed_call(failure_class) AS is_failure
    FROM call_panes
    WHERE start >= $day_since AND coalesce(tool, model) IS NOT NULL
)
GROUP BY agent, tool_name, model_name
ORDER BY calls DESC, agent, tool
LIMIT 10000
