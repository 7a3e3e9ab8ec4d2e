-- The last summary of each session. tables/mod.rs fills in which summaries are read, and the columns of an outcome.
WITH revised AS (
    SELECT session_hash AS revised_hash, max(commit_id) AS last_commit
    FROM session_summaries
    WHERE {condition}
    GROUP BY session_hash
    HAVING count(*) > 1
)
SELECT session_id,
       outcome_succeeded({outcome}) AS succeeded,
       outcome_failure_free({outcome}) AS failure_free,
       outcome_ends_in_failure({outcome}) AS ends_in_failure,
       loop_repeats IS NOT NULL AS looped, recovered AS recovered_calls, duration_micros / 1e3 AS duration_ms,
       environment, release, "user", non_production IS NOT NULL AS non_production
FROM revised RIGHT JOIN session_summaries ON revised_hash = session_hash
WHERE {condition} AND commit_id = coalesce(last_commit, commit_id) AND ended_at IS NOT NULL
