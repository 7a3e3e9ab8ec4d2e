-- A rewritten file is read again from its start, and its bad lines with it.
SELECT source, position, reason, raw, min(ts) AS ts, min(commit_id) AS commit_id
FROM rejections
GROUP BY source, position, reason, raw
