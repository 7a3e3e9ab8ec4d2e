-- Each kind of failure that one session had several times in a row. Steps that call no tool
-- do not break a streak. Along a streak, a call's two ranks rise together.
WITH suspects AS (
    SELECT session_id
    FROM failed_calls
    WHERE ts >= $since AND tool IS NOT NULL
    GROUP BY session_id, agent, tool, failure_class, error_signature
    HAVING count(*) >= $streak_steps
),
calls AS (
    SELECT session_id, agent, tool, failure_class, error_signature AS signature, non_production,
           row_number() OVER (PARTITION BY session_id ORDER BY step_id, ts, arrival)
           - row_number() OVER (PARTITION BY session_id, agent, tool, failure_class, error_signature
                                ORDER BY step_id, ts, arrival) AS streak
    FROM suspects RIGHT SEMI JOIN steps ON steps.session_id = suspects.session_id
    WHERE ts >= $since AND tool IS NOT NULL
)
SELECT DISTINCT agent, tool, failure_class, signature, non_production
FROM calls
WHERE is_failed_call(failure_class)
GROUP BY session_id, agent, tool, failure_class, signature, non_production, streak
HAVING count(*) >= $streak_steps
