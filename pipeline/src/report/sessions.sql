SELECT count(DISTINCT session_hash) AS sessions FROM session_summaries WHERE ended_at >= $findings_since
