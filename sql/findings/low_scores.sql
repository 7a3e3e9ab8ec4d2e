-- A low score belongs to a session, not to its last tool. Only a session's last summary counts.
WITH revised AS (
    SELECT session_hash AS revised_hash, max(commit_id) AS last_commit
    FROM session_summaries
    WHERE ended_at >= $since AND score IS NOT NULL
    GROUP BY session_hash
    HAVING count(*) > 1
),
-- A model can cause other errors, as by a wrong argument, but not these.
outages AS (
    SELECT DISTINCT session_id AS troubled_id
    FROM failed_calls
    WHERE ts >= $since AND (failure_class = 'TIMEOUT' OR (failure_class = 'TOOL_ERROR' AND regexp_like(error_line, $transient_pattern)))
),
scored AS (
    SELECT session_id, agent, capability, model, score, ended_at
    FROM revised RIGHT JOIN session_summaries ON revised_hash = session_hash
    WHERE ended_at >= $since AND score IS NOT NULL AND commit_id = coalesce(last_commit, commit_id)
),
by_kind AS (
    SELECT coalesce(agent, 'default') AS agent, coalesce(capability, 'default') AS capability, model,
           count(*) AS scored, count(*) FILTER (WHERE score < $low_score) AS sessions,
           count(*) FILTER (WHERE troubled_id IS NULL) AS spared,
           count(*) FILTER (WHERE troubled_id IS NULL AND score < $low_score) AS spared_low,
           max(ended_at) FILTER (WHERE score < $low_score) AS last_seen,
           min(score) AS lowest,
           first_value(session_id ORDER BY score, session_id) FILTER (WHERE score < $low_score) AS example_session
    FROM outages RIGHT JOIN scored ON troubled_id = session_id
    GROUP BY 1, 2, 3
)
SELECT agent, capability, model, 'SCORE_LOW' AS failure_class,
       concat('low scores on ', capability, ' with ' || model) AS signature,
       sessions AS steps, sessions, 1 AS most_in_a_session, last_seen, $since AS since,
       CAST(sessions AS DOUBLE) / scored AS share, false AS transient,
       CASE WHEN spared >= 20 THEN CAST(spared_low AS DOUBLE) / spared END AS share_without_outages,
       concat(sessions, ' of ', scored, ' sessions scored under ', show($low_score), '; the lowest ', show(lowest)) AS example,
       example_session
FROM by_kind
WHERE sessions > 0
