SELECT agent, model, period, since, until,
       h['steps'] AS calls, h['errors'] AS errors, h['timeouts'] AS timeouts, h['truncated'] AS truncated,
       h['p50_ms'] AS p50_ms, h['p95_ms'] AS p95_ms, h['p99_ms'] AS p99_ms
FROM (
    SELECT agent, model, period, since, until, health(failure_class, duration_ms, steps) AS h
    FROM periods JOIN panes ON since <= start AND start < until
    WHERE model IS NOT NULL AND start >= $day_since
    GROUP BY agent, model, period, since, until
)
