-- Concurrency is the mean number of calls under way: the time spent in calls, over the minute.
WITH load AS (
    SELECT start AS "minute", provider_of(model, tool) AS provider, sum(requests) AS requests,
           sum(input_tokens + output_tokens) AS tokens, sum(input_tokens) AS input_tokens,
           sum(output_tokens) AS output_tokens, sum(busy_micros) / 6e7 AS concurrency,
           sum(untimed_requests) AS untimed_requests
    FROM load_panes
    GROUP BY 1, 2
)
SELECT load.*, requests_limit, tokens_limit, input_tokens_limit, output_tokens_limit, concurrency_limit,
       1 - greatest(requests / requests_limit, tokens / tokens_limit, input_tokens / input_tokens_limit,
                    output_tokens / output_tokens_limit, concurrency / concurrency_limit) AS headroom
FROM providers RIGHT JOIN load ON providers.provider = load.provider
