-- A change must be small enough to understand, and to undo.
--
-- entropy_bits is the Shannon entropy of the keys and scalar leaves of `parameters`.
SELECT 'reject' AS outcome, 'it adds a dependency: ' || array_to_string(dependencies, ', ') AS reason
FROM suggestion
WHERE cardinality(dependencies) > 0

UNION ALL
SELECT 'reject', concat('it sets ', count(*), ' parameters; the limit is ', $simplicity_max_parameters)
FROM changes CROSS JOIN suggestion
WHERE kind <> 'lesson'
HAVING count(*) > $simplicity_max_parameters

UNION ALL
SELECT 'reject', concat('its entropy is ', show(entropy_bits), ' bits; the limit is ', show($simplicity_max_entropy_bits))
FROM suggestion
WHERE entropy_bits > $simplicity_max_entropy_bits

ORDER BY reason
