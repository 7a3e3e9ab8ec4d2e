SELECT start, agent, tool, failure_class, duration_ms, max_duration_ms, steps, commit_id, model,
       non_production IS NOT NULL AS non_production
FROM call_panes
