SELECT agent, tool, period, since, until,
       sum(steps) AS steps,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'TIMEOUT'), 0) AS timeouts,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'TOOL_ERROR'), 0) AS tool_errors,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'EMPTY_OUTPUT'), 0) AS empty_outputs,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'SCORE_LOW'), 0) AS low_scores,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'SLOW'), 0) AS slow,
       usual_percentiles(duration_ms, steps)[1] AS p50_ms,
       usual_percentiles(duration_ms, steps)[2] AS p95_ms,
       usual_percentiles(duration_ms, steps)[3] AS p99_ms
FROM periods JOIN panes ON since <= start AND start < until
WHERE tool IS NOT NULL AND start >= $day_since
GROUP BY agent, tool, period, since, until
