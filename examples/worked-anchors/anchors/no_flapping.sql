-- A parameter that was promoted stays as it is for a while, so that two proposers cannot pull it to and fro.
WITH recent AS (
    SELECT earlier.id, earlier.parameters, promoted_at + CAST($flapping_hours || ' hours' AS INTERVAL) AS free_at
    FROM promotions
    JOIN suggestions AS earlier ON earlier.id = promotions.suggestion_id
    JOIN suggestion ON suggestion.agent = earlier.agent AND suggestion.target_module = earlier.target_module
)
SELECT 'queue' AS outcome, concat(parameter, ' was just changed by ', id) AS reason, free_at AS retry_at
FROM recent CROSS JOIN changes
WHERE changed AND free_at > now() AND contains(parameters, concat('"', parameter, '":'))
