-- Each tool and model that was called in the last 24 hours, the busiest first. Only failures in production count.
WITH calls AS (
    SELECT agent, tool, model, steps AS in_the_day, 0 AS in_the_hour, failure_class FROM day_calls
    UNION ALL
    SELECT agent, tool, model, 0 AS in_the_day, steps AS in_the_hour, failure_class
    FROM call_panes WHERE start >= now() - INTERVAL '1 hour' AND non_production IS NULL
)
SELECT agent, coalesce(tool, model) AS tool, model IS NOT NULL AS is_model, calls, h['steps'] AS calls_in_the_hour,
       h['failed_calls'] AS failures_in_the_hour, h['empty_outputs'] AS blanks_in_the_hour
FROM (
    SELECT agent, tool, model, sum(in_the_day) AS calls,
           health(failure_class, NULL, in_the_hour) FILTER (WHERE in_the_hour > 0) AS h
    FROM calls
    WHERE coalesce(tool, model) IS NOT NULL
    GROUP BY agent, tool, model
)
ORDER BY calls DESC, 1, 2
LIMIT 10000
