-- Some changes wait for a person: no rule can tell what free text will make an agent do.
SELECT 'hold' AS outcome, parameter || ' is free text, which a person must read' AS reason
FROM changes
WHERE changed AND declared_type = 'text'

UNION ALL
SELECT 'hold', 'approval is set to manual'
WHERE $review_approval = 'manual'

ORDER BY reason
