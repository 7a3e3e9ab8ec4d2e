SELECT session_id, ts, ts_source, eval_score, extra, arrival, commit_id FROM records WHERE step_id IS NULL
