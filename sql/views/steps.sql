SELECT session_id, step_id, ts, coalesce(ts_source, 'record') AS ts_source, future_ts,
       agent, capability, tenant, model, config_version,
       tool, input, output, duration_ms, is_error, task, final_output, eval_score,
       input_tokens, cache_read_tokens, cache_write_tokens, output_tokens,
       CAST(cost_nanos AS DOUBLE) / 1e9 AS cost_usd, cost_nanos, reported_nanos IS NOT NULL AS cost_reported,
       errored, coalesce(failure_class, 'OK') AS failure_class, error_line,
       error_signature, boundary_rule, extra, arrival, commit_id,
       -- Steps of format 7 have no stored kind.
       CASE WHEN tool IS NOT NULL THEN 'tool'
            WHEN kind IS NOT NULL THEN kind
            WHEN input_tokens > 0 OR output_tokens > 0 OR duration_ms IS NOT NULL THEN 'model'
            ELSE 'agent'
       END AS kind,
       error_kind, non_production IS NOT NULL AS non_production, {other_fields}
FROM (
    SELECT *, charge_nanos(ts, model, tool, 1, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens,
                           CAST(reported_nanos AS DECIMAL(38, 0)), NULL) AS cost_nanos
    FROM records
    WHERE step_id IS NOT NULL
)
