-- A session is finished once it has a score, ends with an answer, or has been quiet for as long as a rollout waits.
WITH marked AS (
    SELECT session_id, step_id, ts, arrival, nullif(agent, 'default') AS agent, nullif(capability, 'default') AS capability,
           tenant, model, tool, eval_score, error_line, error_signature,
           nullif(trim(left(task, 1000)), '') AS task, left(final_output, 1000) AS answer,
           is_failed_call(failure_class) AS failed,
           coalesce(json_texts(extra, 'signal')[1], '') AS signal,
           json_texts(extra, 'lessons') AS lessons, json_texts(extra, 'episodes') AS episodes
    FROM records
),
in_order AS (
    SELECT *, tool IS NOT NULL AND lag(failed) OVER (PARTITION BY session_id, tool ORDER BY step_id, ts, arrival) AS is_retry
    FROM marked
),
summed AS (
    SELECT session_id, coalesce(min(agent), 'default') AS agent, min(tenant) AS tenant,
           coalesce(first_value(capability ORDER BY step_id, capability) FILTER (WHERE capability IS NOT NULL), 'default') AS capability,
           first_value(model ORDER BY step_id, model) FILTER (WHERE model IS NOT NULL) AS model,
           coalesce(min(agent) <> max(agent) OR min(tenant) <> max(tenant), false) AS is_mixed,
           first_value(task ORDER BY step_id, ts, arrival) FILTER (WHERE task IS NOT NULL) AS task,
           array_agg(tool ORDER BY step_id, ts, arrival) FILTER (WHERE tool IS NOT NULL) AS tools,
           last_value(answer ORDER BY step_id, ts, arrival) FILTER (WHERE answer IS NOT NULL) AS answer,
           last_value(eval_score ORDER BY step_id NULLS LAST, ts, arrival) FILTER (WHERE eval_score IS NOT NULL) AS score,
           count(*) FILTER (WHERE signal = 'thumbs_up') AS thumbs_up, count(*) FILTER (WHERE signal = 'thumbs_down') AS thumbs_down,
           count(*) FILTER (WHERE signal = 'undo') AS undos, count(*) FILTER (WHERE signal = 'retry') AS user_retries,
           min(ts) FILTER (WHERE step_id IS NOT NULL) AS started_at, max(ts) FILTER (WHERE step_id IS NOT NULL) AS ended_at,
           count(step_id) AS steps, count(*) FILTER (WHERE failed) AS failed_calls, count(*) FILTER (WHERE is_retry) AS retries,
           last_value(answer IS NOT NULL ORDER BY step_id, ts, arrival) FILTER (WHERE step_id IS NOT NULL) AS is_answered,
           first_value(coalesce(tool, model) ORDER BY step_id, ts, arrival) FILTER (WHERE failed) AS failed_tool,
           first_value(error_line ORDER BY step_id, ts, arrival) FILTER (WHERE failed) AS error_line,
           first_value(error_signature ORDER BY step_id, ts, arrival) FILTER (WHERE failed) AS error_signature,
           flatten(array_agg(lessons) FILTER (WHERE signal <> 'useless' AND lessons IS NOT NULL)) AS used_lessons,
           flatten(array_agg(episodes) FILTER (WHERE signal <> 'useless' AND episodes IS NOT NULL)) AS used_episodes,
           flatten(array_agg(array_concat(lessons, episodes)) FILTER (WHERE signal = 'useless')) AS useless
    FROM in_order
    GROUP BY session_id
),
judged AS (
    SELECT summed.* EXCEPT (is_answered, tools, used_lessons, used_episodes, useless),
           array_distinct(coalesce(tools, CAST([] AS VARCHAR[]))) AS tools,
           array_distinct(coalesce(used_lessons, CAST([] AS VARCHAR[]))) AS used_lessons,
           array_distinct(coalesce(used_episodes, CAST([] AS VARCHAR[]))) AS used_episodes,
           array_distinct(coalesce(useless, CAST([] AS VARCHAR[]))) AS useless,
           ends_in_failure, succeeded, non_production
    FROM summed JOIN session_outcomes ON session_outcomes.session_id = summed.session_id
    WHERE steps > 0 AND (score IS NOT NULL OR is_answered OR ended_at <= $episodes_quiet_since)
)
SELECT *, concat(
    'Goal: ', one_line(coalesce(task, 'not logged'), 200),
    chr(10), 'Result: ', CASE WHEN succeeded THEN 'succeeded' ELSE 'failed' END, ' with a score of ' || show(score),
    ' after ', steps, CASE steps WHEN 1 THEN ' step' ELSE ' steps' END, ': ' || one_line(answer, 160),
    chr(10), 'Keep: ', CASE
        WHEN failed_tool IS NOT NULL THEN concat(
            one_line(failed_tool, 60), ' failed', ' with ' || one_line(error_line, 160),
            CASE WHEN succeeded THEN ', and the session got past it' END
        )
        WHEN cardinality(tools) > 0 THEN concat(
            one_line(array_to_string(tools, ', then '), 160), CASE WHEN succeeded THEN ' did it' ELSE ' did not do it' END
        )
        ELSE 'it called no tool'
    END
) AS summary
FROM judged
