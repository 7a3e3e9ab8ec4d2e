-- Spend on the days that the report covers, the largest first.
SELECT agent, model, CAST(sum(cost_nanos) AS DOUBLE) / 1e9 AS cost_usd, sum(unpriced_steps) AS unpriced_steps
FROM cost_ledger
WHERE "day" >= CAST($findings_since AS DATE)
GROUP BY agent, model
HAVING sum(cost_nanos) IS NOT NULL OR sum(unpriced_steps) > 0
ORDER BY cost_usd DESC NULLS LAST, agent, model
