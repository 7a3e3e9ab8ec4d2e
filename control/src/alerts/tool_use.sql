-- Each tool and model that was called in the last 24 hours, the busiest first. Only failures in production count.
SELECT agent, coalesce(tool, model) AS tool, model IS NOT NULL AS is_model, calls, calls_in_the_hour, failures_in_the_hour,
       blanks_in_the_hour
FROM (
    SELECT agent, tool, model, sum(steps_24h) AS calls, sum(in_the_hour) AS calls_in_the_hour,
           sum(CASE WHEN is_failed_call(failure_class) THEN in_the_hour ELSE 0 END) AS failures_in_the_hour,
           sum(CASE WHEN failure_class = 'EMPTY_OUTPUT' THEN in_the_hour ELSE 0 END) AS blanks_in_the_hour
    FROM (SELECT *, CASE WHEN non_production THEN 0 ELSE steps_1h END AS in_the_hour FROM call_counts)
    WHERE coalesce(tool, model) IS NOT NULL
    GROUP BY agent, tool, model
)
ORDER BY calls DESC, 1, 2
LIMIT 10000
