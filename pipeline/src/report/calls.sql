-- Every tool and model, the slowest first, over a range that is longer than the live views keep.
SELECT agent, tool, model, sum(steps) AS steps,
       coalesce(sum(steps) FILTER (WHERE is_failed_call(failure_class)), 0) AS failures,
       percentile(duration_ms, 0.5, steps) AS p50_ms,
       percentile(duration_ms, 0.95, steps) AS p95_ms,
       percentile(duration_ms, 0.99, steps) AS p99_ms
FROM panes
WHERE start >= $findings_since AND coalesce(tool, model) IS NOT NULL
GROUP BY agent, tool, model
ORDER BY p95_ms DESC NULLS LAST, agent, tool, model
