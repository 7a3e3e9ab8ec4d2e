SELECT (SELECT coalesce(sum(steps), 0) FROM panes WHERE start >= $findings_since) AS steps,
       (SELECT count(DISTINCT session_hash) FROM session_summaries WHERE ended_at >= $findings_since) AS sessions
