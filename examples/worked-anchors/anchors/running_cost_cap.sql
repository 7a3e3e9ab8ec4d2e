-- Another model may not take an agent past its daily cap. The last seven whole days' tokens are priced as that model's.
WITH week AS (
    SELECT sum(cost_usd) / 7 AS daily_usd, sum(steps) AS steps, sum(input_tokens) AS input_tokens,
           sum(cache_read_tokens) AS cache_read_tokens, sum(cache_write_tokens) AS cache_write_tokens,
           sum(output_tokens) AS output_tokens
    FROM cost_ledger JOIN suggestion ON cost_ledger.agent = suggestion.agent
    WHERE "day" >= current_date() - INTERVAL '7 days' AND "day" < current_date()
),
switched AS (
    SELECT new_value, daily_usd,
           CAST(price_nanos(now(), new_value, NULL, steps, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, 0)
                AS DOUBLE) / 1e9 / 7 AS new_daily_usd
    FROM changes CROSS JOIN week
    WHERE parameter = 'model' AND changed AND input_tokens > 0
)
SELECT CASE WHEN new_daily_usd IS NULL THEN 'hold' ELSE 'reject' END AS outcome,
       coalesce(new_value || ' would cost $' || show(new_daily_usd) || ' a day', new_value || ' has no price') AS reason,
       daily_usd, new_daily_usd
FROM switched
WHERE new_daily_usd IS NULL OR new_daily_usd > greatest($daily_cost_cap_usd, daily_usd)
