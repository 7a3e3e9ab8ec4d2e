SELECT agent, model, period, since, until,
       sum(steps) AS calls,
       coalesce(sum(steps) FILTER (WHERE failure_class IN ('MODEL_ERROR', 'TIMEOUT')), 0) AS errors,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'TIMEOUT'), 0) AS timeouts,
       coalesce(sum(steps) FILTER (WHERE failure_class = 'TRUNCATED'), 0) AS truncated,
       usual_percentiles(duration_ms, steps)[1] AS p50_ms,
       usual_percentiles(duration_ms, steps)[2] AS p95_ms,
       usual_percentiles(duration_ms, steps)[3] AS p99_ms
FROM periods JOIN panes ON since <= start AND start < until
WHERE model IS NOT NULL AND start >= $day_since
GROUP BY agent, model, period, since, until
