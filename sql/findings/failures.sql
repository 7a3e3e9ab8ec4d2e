-- Each kind of failed call that is frequent enough to be a batch or a streak.
WITH by_session AS (
    SELECT agent, tool, failure_class, error_signature AS signature, session_id,
           count(*) AS steps, max(ts) AS last_seen, max(error_line) AS error_line, max(duration_ms) AS duration_ms
    FROM failed_calls
    WHERE ts >= $since
    GROUP BY agent, tool, failure_class, error_signature, session_id
),
by_kind AS (
    SELECT agent, tool, failure_class, signature,
           sum(steps) AS steps, count(*) AS sessions, max(steps) AS most_in_a_session, max(last_seen) AS last_seen,
           coalesce(sum(steps) FILTER (WHERE error_line ~ $transient_pattern), 0) AS transient_steps,
           last_value(error_line ORDER BY last_seen, session_id) AS error_line,
           last_value(duration_ms ORDER BY last_seen, session_id) AS duration_ms,
           last_value(session_id ORDER BY last_seen, session_id) AS example_session
    FROM by_session
    GROUP BY agent, tool, failure_class, signature
),
calls AS (
    SELECT agent, tool, sum(steps) AS calls FROM panes WHERE start >= $since GROUP BY agent, tool
)
SELECT by_kind.agent, by_kind.tool, failure_class, signature, steps, sessions, most_in_a_session, last_seen,
       $since AS since, CAST(steps AS DOUBLE) / calls AS share, 2 * transient_steps > steps AS transient,
       coalesce(error_line, CASE
           WHEN failure_class = 'EMPTY_OUTPUT' THEN 'the output was blank'
           WHEN failure_class = 'TIMEOUT' THEN concat('a call took ', show(duration_ms), ' ms')
           ELSE 'the call failed with no output'
       END) AS example,
       example_session
FROM by_kind JOIN calls ON calls.agent = by_kind.agent AND calls.tool = by_kind.tool
WHERE steps >= $batch_steps OR most_in_a_session >= $streak_steps
