SELECT date_trunc('minute', ts) AS "minute", tool, percentile(duration_ms, 0.95) AS p95_ms FROM steps GROUP BY 1, 2
