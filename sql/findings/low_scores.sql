-- A low score belongs to a session, not to its last tool. Only a session's last summary counts.
WITH revised AS (
    SELECT session_hash AS revised_hash, max(commit_id) AS last_commit
    FROM session_summaries
    WHERE ended_at >= $since AND score IS NOT NULL
    GROUP BY session_hash
    HAVING count(*) > 1
),
by_kind AS (
    SELECT coalesce(agent, 'default') AS agent, coalesce(capability, 'default') AS capability, model,
           count(*) AS scored, count(*) FILTER (WHERE score < $low_score) AS sessions,
           max(ended_at) FILTER (WHERE score < $low_score) AS last_seen,
           min(score) AS lowest,
           first_value(session_id ORDER BY score, session_id) FILTER (WHERE score < $low_score) AS example_session
    FROM revised RIGHT JOIN session_summaries ON revised_hash = session_hash
    WHERE ended_at >= $since AND score IS NOT NULL AND commit_id = coalesce(last_commit, commit_id)
    GROUP BY 1, 2, 3
)
SELECT agent, capability, model, 'SCORE_LOW' AS failure_class,
       concat('low scores on ', capability, ' with ' || model) AS signature,
       sessions AS steps, sessions, 1 AS most_in_a_session, last_seen, $since AS since,
       CAST(sessions AS DOUBLE) / scored AS share, false AS transient,
       concat(sessions, ' of ', scored, ' sessions scored under ', show($low_score), '; the lowest ', show(lowest)) AS example,
       example_session
FROM by_kind
WHERE sessions > 0
