-- The sessions of each rollout's split that have a value of the metric, by the version that they ran.
WITH measured AS (
    SELECT agent, config_version, started_at,
           CASE WHEN metric.session_id IS NULL THEN CAST($empty_value AS DOUBLE) ELSE CAST(metric.value AS DOUBLE) END AS value
    FROM sessions LEFT JOIN {metric} AS metric ON metric.session_id = sessions.session_id
    WHERE NOT mixed_versions AND NOT non_production
)
SELECT suggestion_id, status, rollouts.agent, config_version = version AS is_trial,
       CAST(count(*) AS DOUBLE) AS "count", sum(value) AS "sum", sum(value * value) AS sum_of_squares
FROM rollouts JOIN measured ON measured.agent = rollouts.agent
WHERE rollouts.started_at >= CAST($since AS TIMESTAMP) AND config_version IN (version, base_version) AND value IS NOT NULL
  AND measured.started_at >= rollouts.started_at AND (ended_at IS NULL OR measured.started_at <= ended_at)
GROUP BY 1, 2, 3, 4
ORDER BY length(suggestion_id), suggestion_id
