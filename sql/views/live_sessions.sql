-- `sessions` as a live view reads it: one row for one summary. planner.rs fills in the columns of an outcome.
SELECT session_id, coalesce(agent, 'default') AS agent, coalesce(capability, 'default') AS capability, tenant,
       answering_model AS model, config_version, mixed_versions IS NOT NULL AS mixed_versions, started_at, ended_at,
       steps, failures, score, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens,
       -- A summary has the prices of its time, so a view that reads one of these three is not live.
       CAST(priced_later(steps) AS DOUBLE) AS cost_usd, CAST(priced_later(steps) AS DECIMAL(38, 0)) AS cost_nanos,
       priced_later(steps) AS unpriced_steps,
       outcome_succeeded({outcome}) AS succeeded, outcome_failure_free({outcome}) AS failure_free,
       loop_repeats IS NOT NULL AS looped, recovered AS recovered_calls, duration_micros / 1e3 AS duration_ms,
       environment, release, "user", non_production IS NOT NULL AS non_production
FROM session_summaries
WHERE ended_at IS NOT NULL
