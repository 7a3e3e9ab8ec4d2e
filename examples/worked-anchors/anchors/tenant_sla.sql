-- A time limit may not pass the wait that was promised to any tenant whose sessions called the tool in the last week.
WITH callers AS (
    SELECT DISTINCT tenant
    FROM cost_ledger JOIN suggestion ON cost_ledger.agent = suggestion.agent AND tool = target_module
    WHERE "day" >= now() - INTERVAL '7 days'
)
SELECT 'reject' AS outcome,
       concat(tenant_slas.tenant, ' was promised waits of at most ', longest_wait_ms, ' ms') AS reason,
       tenant_slas.tenant
FROM tenant_slas JOIN callers ON callers.tenant = tenant_slas.tenant CROSS JOIN changes
WHERE parameter = 'timeout_ms' AND new_number > longest_wait_ms AND new_number > old_number
ORDER BY longest_wait_ms
