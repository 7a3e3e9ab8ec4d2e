SELECT session_id, step_id, ts, json_texts(extra, 'signal')[1] AS signal,
       json_texts(extra, 'lessons') AS lessons, json_texts(extra, 'episodes') AS episodes
FROM records
WHERE json_texts(extra, 'signal')[1] IN ('retry', 'undo', 'thumbs_up', 'thumbs_down', 'used', 'useless')
