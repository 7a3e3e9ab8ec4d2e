-- Each tool that was called in the last 24 hours, the busiest first.
SELECT agent, tool, sum(steps) AS calls,
       coalesce(sum(steps) FILTER (WHERE is_recent), 0) AS calls_in_the_hour,
       coalesce(sum(steps) FILTER (WHERE is_recent AND is_failure), 0) AS failures_in_the_hour
FROM (
    SELECT agent, tool, steps, start >= now() - INTERVAL '1 hour' AS is_recent,
           failure_class IN ('TIMEOUT', 'TOOL_ERROR', 'EMPTY_OUTPUT') AS is_failure
    FROM call_panes
    WHERE start >= $day_since AND tool IS NOT NULL
)
GROUP BY agent, tool
ORDER BY calls DESC, agent, tool
LIMIT 10000
