-- A change starts as a canary unless history shows that it breaks next to nothing.
--
-- A new time limit is replayed on the tool's successful calls. More retries cannot fail a call
-- that succeeded. Of anything else, history knows nothing.
WITH replay AS (
    SELECT sum(steps) AS successes,
           coalesce(sum(steps) FILTER (WHERE max_duration_ms > new_number), 0) AS cut
    FROM panes
    JOIN suggestion ON panes.agent = suggestion.agent AND panes.tool = suggestion.target_module
    CROSS JOIN changes
    WHERE parameter = 'timeout_ms'
      AND start >= now() - CAST($utility_history_days || ' days' AS INTERVAL)
      AND failure_class NOT IN ('TIMEOUT', 'TOOL_ERROR')
      AND duration_ms IS NOT NULL
),
objections AS (
    SELECT parameter, CASE
        WHEN parameter NOT IN ('timeout_ms', 'max_retries')
            THEN concat('history cannot predict the effect of ', parameter)
        WHEN parameter = 'max_retries' AND new_number < old_number
            THEN 'history does not show which calls succeeded only on a retry'
        WHEN parameter = 'timeout_ms' AND cut > $utility_max_cut_share * successes
            THEN concat(show(100.0 * cut / successes), '% of ', successes, ' successful calls would time out at ', new_value, ' ms')
        WHEN parameter = 'timeout_ms' AND successes IS NULL AND new_number < old_number
            THEN 'history has no successful calls to replay a shorter limit on'
    END AS reason, successes, cut
    FROM changes CROSS JOIN replay
    WHERE changed
)
SELECT 'canary' AS outcome, reason, parameter, successes, cut FROM objections WHERE reason IS NOT NULL ORDER BY parameter
