-- A failed call, and the closest of the next calls of its tool that worked: with like input, or with the same after another call.
WITH numbered AS (
    SELECT session_id, step_id, ts, tool, input, output, error_line, error_signature, failure_class,
           coalesce(failure_class, 'OK') NOT IN ('TIMEOUT', 'TOOL_ERROR') AS worked,
           row_number() OVER (PARTITION BY session_id ORDER BY step_id, ts, arrival) AS place
    FROM records
    WHERE tool IS NOT NULL
),
calls AS (
    SELECT *, lag(CASE WHEN worked THEN tool END) OVER earlier AS prior_tool, lag(CASE WHEN worked THEN input END) OVER earlier AS prior_input
    FROM numbered
    WINDOW earlier AS (PARTITION BY session_id ORDER BY place)
),
-- Joined by place, since a join by session alone takes time in the square of its calls.
reached AS (
    SELECT *, CAST(place AS BIGINT) + unnest([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]) AS reached_place
    FROM numbered
    WHERE failure_class = 'TOOL_ERROR' AND input IS NOT NULL
),
pairs AS (
    SELECT failed.session_id, failed.place, failed.step_id, failed.ts, failed.tool, failed.input AS failed_input,
           failed.output AS failed_output, failed.error_line, failed.error_signature, later.place AS later_place,
           later.prior_tool, later.prior_input,
           later.step_id AS corrected_step_id, later.input AS corrected_input, later.output AS corrected_output,
           coalesce(kept_share(failed.input, later.input), CASE WHEN later.prior_tool IS NOT NULL THEN 1 END) AS likeness
    FROM reached AS failed
    JOIN calls AS later ON later.session_id = failed.session_id AND later.tool = failed.tool
                       AND CAST(later.place AS BIGINT) = failed.reached_place
    WHERE later.worked AND later.input IS NOT NULL
),
closest AS (
    SELECT *, row_number() OVER (PARTITION BY session_id, place ORDER BY likeness DESC, later_place) AS rank
    FROM pairs WHERE likeness >= 0.5
)
SELECT closest.session_id, agent, tenant, capability, task, succeeded, step_id, ts, tool, failed_input, failed_output,
       closest.error_line, closest.error_signature, prior_tool, prior_input, corrected_step_id, corrected_input, corrected_output
FROM closest JOIN episodes ON episodes.session_id = closest.session_id
WHERE rank = 1 AND NOT is_mixed
