-- A suggestion must be complete, and may only set declared parameters to values that fit them.
-- Those of a lesson and of rrsi's own settings are declared by rrsi itself.
WITH target AS (
    SELECT suggestion.*, module.agent IS NOT NULL OR kind <> 'config' AS is_declared
    FROM suggestion
    LEFT JOIN declared_modules AS module ON module.agent = suggestion.agent AND module.module = suggestion.target_module
),
objections AS (
    SELECT 1 AS position, 'cannot read ' || unnest(malformed) AS reason FROM suggestion
    UNION ALL
    SELECT 2, CASE
        WHEN base_version IS NULL THEN concat('agent `', agent, '` is not declared in task_config.yaml')
        WHEN NOT is_declared THEN concat('tool `', target_module, '` is not declared for ', agent)
    END
    FROM target
    WHERE kind = 'config'
    UNION ALL
    SELECT 3, CASE
        WHEN declared_type IS NULL THEN concat('parameter `', parameter, '` is not declared for ', target_module)
        WHEN NOT fits_type THEN concat(parameter, ' must be of type ', declared_type, ', not ', left(new_value, 60))
        WHEN NOT fits_choices THEN concat(left(new_value, 60), ' is not among the choices of ', parameter)
        WHEN new_number < min_number THEN concat(parameter, ' = ', new_value, ' is under its minimum of ', show(min_number))
        WHEN new_number > max_number THEN concat(parameter, ' = ', new_value, ' is over its maximum of ', show(max_number))
        WHEN parameter = 'timeout_ms' AND new_number <= 0 THEN 'timeout_ms must be above 0'
        WHEN parameter = 'max_retries' AND new_number < 0 THEN 'max_retries cannot be negative'
    END
    FROM changes CROSS JOIN target
    WHERE is_declared
    UNION ALL
    SELECT 4, 'it changes nothing' FROM changes HAVING count(*) FILTER (WHERE changed) = 0
    UNION ALL
    SELECT 5, 'it states no trigger' FROM suggestion WHERE words("trigger") = ''
    UNION ALL
    SELECT 6, 'it states no expected_gain' FROM suggestion WHERE words(expected_gain) = ''
    UNION ALL
    SELECT 7, 'it states no risk' FROM suggestion WHERE words(risk) = ''
    UNION ALL
    SELECT 8, 'verification must be timeout_rate, error_rate, empty_rate, score, cost, latency, no_worse, '
              || 'or one of `metrics` in regularization.yaml'
    FROM suggestion
    WHERE verification NOT IN ('timeout_rate', 'error_rate', 'empty_rate', 'score', 'cost', 'latency', 'no_worse')
      AND NOT array_has($metric_names, verification)
)
SELECT 'reject' AS outcome, reason FROM objections WHERE reason IS NOT NULL ORDER BY position, reason
