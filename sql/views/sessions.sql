-- Each label is that of the lowest-numbered step that gives one.
WITH from_steps AS (
    SELECT session_id,
           coalesce(first_value(agent ORDER BY step_id, agent) FILTER (WHERE agent <> 'default'), 'default') AS agent,
           coalesce(first_value(capability ORDER BY step_id, capability) FILTER (WHERE capability <> 'default'), 'default')
               AS capability,
           first_value(tenant ORDER BY step_id, tenant) FILTER (WHERE tenant IS NOT NULL) AS tenant,
           first_value(model ORDER BY step_id, model) FILTER (WHERE model IS NOT NULL) AS model,
           first_value(config_version ORDER BY step_id, config_version) FILTER (WHERE config_version IS NOT NULL)
               AS config_version,
           coalesce(min(config_version) <> max(config_version), false) AS mixed_versions,
           min(ts) AS started_at,
           max(ts) AS ended_at,
           count(*) AS steps,
           count(*) FILTER (WHERE failure_class NOT IN ('OK', 'SLOW')) AS failures,
           last_value(eval_score ORDER BY step_id, ts, arrival) FILTER (WHERE eval_score IS NOT NULL) AS score,
           coalesce(sum(input_tokens), 0) AS input_tokens,
           coalesce(sum(cache_read_tokens), 0) AS cache_read_tokens,
           coalesce(sum(cache_write_tokens), 0) AS cache_write_tokens,
           coalesce(sum(output_tokens), 0) AS output_tokens,
           sum(cost_nanos) AS cost_nanos,
           count(*) FILTER (WHERE cost_nanos IS NULL AND (input_tokens > 0 OR output_tokens > 0)) AS unpriced_steps
    FROM steps
    GROUP BY session_id
),
from_scores AS (
    SELECT session_id, last_value(eval_score ORDER BY ts, arrival) AS score FROM scores GROUP BY session_id
)
SELECT from_steps.session_id, agent, capability, tenant, model, config_version, mixed_versions, started_at, ended_at,
       steps, failures, coalesce(from_scores.score, from_steps.score) AS score,
       input_tokens, cache_read_tokens, cache_write_tokens, output_tokens,
       CAST(cost_nanos AS DOUBLE) / 1e9 AS cost_usd, cost_nanos, unpriced_steps,
       succeeded, failure_free, looped, recovered_calls, duration_ms, environment, release, "user", non_production
FROM from_scores RIGHT JOIN from_steps ON from_scores.session_id = from_steps.session_id
LEFT JOIN session_outcomes ON session_outcomes.session_id = from_steps.session_id
