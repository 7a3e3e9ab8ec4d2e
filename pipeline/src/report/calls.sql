-- Every tool and model, the slowest first, over a range that is longer than the live views keep.
SELECT agent, tool, model, h['steps'] AS steps, h['failed_calls'] AS failures,
       h['p50_ms'] AS p50_ms, h['p95_ms'] AS p95_ms, h['p99_ms'] AS p99_ms
FROM (
    SELECT agent, tool, model, health(failure_class, duration_ms, steps) AS h
    FROM panes
    WHERE start >= $findings_since AND coalesce(tool, model) IS NOT NULL
    GROUP BY agent, tool, model
)
ORDER BY p95_ms DESC NULLS LAST, agent, tool, model
