SELECT start, agent, tool, failure_class, duration_ms, max_duration_ms, steps, commit_id FROM call_panes
