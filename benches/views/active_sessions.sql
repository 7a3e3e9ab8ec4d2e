SELECT agent, approx_distinct(session_id) AS sessions FROM steps WHERE ts >= now() - INTERVAL '15 minutes' GROUP BY agent
