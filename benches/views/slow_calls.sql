SELECT tool, min(duration_ms) AS least_ms, max(duration_ms) AS most_ms, avg(duration_ms) AS mean_ms
FROM steps WHERE duration_ms > 1000 GROUP BY tool
