-- The ledger at the prices of each day. spend.rs fills in what to sum it by, and what to leave out.
WITH usage AS (
    SELECT {pane_keys}, sum(steps) AS steps,
           sum(input_tokens) AS input_tokens, sum(cache_read_tokens) AS cache_read_tokens,
           sum(cache_write_tokens) AS cache_write_tokens, sum(output_tokens) AS output_tokens,
           sum(reported_nanos) AS reported_nanos
    FROM ledger_panes
    WHERE {condition}
    GROUP BY {pane_keys}
),
priced AS (
    SELECT *, CAST(start AS DATE) AS "day",
           charge_nanos(start, model, tool, steps, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens,
                        reported_nanos, billing) AS cost_nanos
    FROM usage
)
SELECT {keys}, sum(steps) AS steps,
       sum(input_tokens) AS input_tokens, sum(cache_read_tokens) AS cache_read_tokens,
       sum(cache_write_tokens) AS cache_write_tokens, sum(output_tokens) AS output_tokens,
       CAST(sum(cost_nanos) AS DOUBLE) / 1e9 AS cost_usd, sum(cost_nanos) AS cost_nanos,
       coalesce(sum(steps) FILTER (WHERE cost_nanos IS NULL AND needs_price(billing)), 0) AS unpriced_steps,
       coalesce(sum(steps) FILTER (WHERE cost_nanos IS NOT NULL), 0) AS priced_steps
FROM priced
GROUP BY {keys}
