SELECT agent, tool, period, since, until,
       h['steps'] AS steps, h['timeouts'] AS timeouts, h['tool_errors'] AS tool_errors,
       h['empty_outputs'] AS empty_outputs, h['low_scores'] AS low_scores, h['slow'] AS slow,
       h['p50_ms'] AS p50_ms, h['p95_ms'] AS p95_ms, h['p99_ms'] AS p99_ms
FROM (
    SELECT agent, tool, period, since, until, health(failure_class, duration_ms, steps) AS h
    FROM periods JOIN panes ON since <= start AND start < until
    WHERE tool IS NOT NULL AND start >= $day_since
    GROUP BY agent, tool, period, since, until
)
