SELECT agent, tool, count(*) AS calls, count(*) FILTER (WHERE errored) AS errors
FROM steps WHERE ts >= now() - INTERVAL '5 minutes' GROUP BY agent, tool
