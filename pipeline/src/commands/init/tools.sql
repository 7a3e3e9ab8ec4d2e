-- Each tool, with what the log says about its blank outputs and its time limit. Timeouts show a
-- limit when they cluster: `clustered` counts those within a tenth of their median.
WITH calls AS (
    SELECT agent, tool, failure_class, duration_ms FROM steps WHERE tool IS NOT NULL
),
totals AS (
    SELECT agent, tool, count(*) AS calls,
           count(*) FILTER (WHERE failure_class = 'EMPTY_OUTPUT') AS blanks,
           count(duration_ms) FILTER (WHERE failure_class = 'TIMEOUT') AS timeouts,
           percentile(duration_ms, 0.5) FILTER (WHERE failure_class = 'TIMEOUT') AS median_timeout_ms,
           max(duration_ms) FILTER (WHERE failure_class NOT IN ('TIMEOUT', 'TOOL_ERROR')) AS longest_success_ms
    FROM calls
    GROUP BY agent, tool
),
clusters AS (
    SELECT agent, tool, count(*) AS clustered, min(duration_ms) AS cluster_start_ms
    FROM totals JOIN calls USING (agent, tool)
    WHERE failure_class = 'TIMEOUT' AND abs(duration_ms - median_timeout_ms) <= 0.1 * median_timeout_ms
    GROUP BY agent, tool
)
SELECT agent, tool, calls, blanks, timeouts,
       sum(calls) OVER (PARTITION BY tool) AS calls_by_all, sum(blanks) OVER (PARTITION BY tool) AS blanks_by_all,
       longest_success_ms, coalesce(clustered, 0) AS clustered, cluster_start_ms
FROM totals LEFT JOIN clusters USING (agent, tool)
ORDER BY calls DESC, tool
