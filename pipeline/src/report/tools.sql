-- Every tool, the slowest first, over a range that is longer than the live views keep.
SELECT agent, tool, sum(steps) AS steps,
       coalesce(sum(steps) FILTER (WHERE failure_class IN ('TIMEOUT', 'TOOL_ERROR', 'EMPTY_OUTPUT')), 0) AS failures,
       percentile(duration_ms, 0.5, steps) AS p50_ms,
       percentile(duration_ms, 0.95, steps) AS p95_ms,
       percentile(duration_ms, 0.99, steps) AS p99_ms
FROM panes
WHERE start >= $findings_since AND tool IS NOT NULL
GROUP BY agent, tool
ORDER BY p95_ms DESC NULLS LAST, agent, tool
