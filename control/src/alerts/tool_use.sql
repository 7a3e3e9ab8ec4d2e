-- Each tool and model that was called in the last 24 hours, the busiest first. Only failures in production count.
SELECT agent, coalesce(tool, model) AS tool, model IS NOT NULL AS is_model, calls, h['steps'] AS calls_in_the_hour,
       h['failed_calls'] AS failures_in_the_hour, h['empty_outputs'] AS blanks_in_the_hour
FROM (
    SELECT agent, tool, model, sum(steps) AS calls,
           health(failure_class, NULL, steps) FILTER (WHERE start >= now() - INTERVAL '1 hour' AND non_production IS NULL) AS h
    FROM call_panes
    WHERE start >= $day_since AND coalesce(tool, model) IS NOT NULL
    GROUP BY agent, tool, model
)
ORDER BY calls DESC, 1, 2
LIMIT 10000
