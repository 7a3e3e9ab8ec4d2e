-- No time limit may be longer than the wait that tables/slas.csv allows its agent.
SELECT 'reject' AS outcome,
       concat('waits over ', longest_wait_ms, ' ms break the SLA of ', slas.agent) AS reason,
       new_number
FROM changes CROSS JOIN suggestion JOIN slas ON slas.agent = suggestion.agent
WHERE parameter = 'timeout_ms' AND new_number > longest_wait_ms
