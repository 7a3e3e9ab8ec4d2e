SELECT tenant, count(*) AS steps, sum(input_tokens + output_tokens) AS tokens, max(ts) AS last_seen FROM steps GROUP BY tenant
