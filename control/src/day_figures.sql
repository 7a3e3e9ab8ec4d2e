-- The last 24 hours of each tool, and with a NULL tool, of all of an agent's steps.
SELECT agent, tool, sum(steps) AS calls,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'TIMEOUT'), 0) AS timeouts,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'TOOL_ERROR'), 0) AS tool_errors,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'EMPTY_OUTPUT'), 0) AS empty_outputs,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'SCORE_LOW'), 0) AS low_scores,
       sum(duration_ms * steps) / sum(steps) FILTER (WHERE duration_ms IS NOT NULL) AS mean_ms,
       percentile(duration_ms, 0.95, steps) AS p95_ms,
       percentile(duration_ms, 0.5, steps) FILTER (WHERE failure_class = 'TIMEOUT') AS timed_out_median_ms
FROM (SELECT agent, coalesce(tool, '') AS tool, failure_class, duration_ms, steps FROM panes WHERE start >= $day_since)
GROUP BY GROUPING SETS ((agent, tool), (agent))
