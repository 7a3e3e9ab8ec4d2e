-- The newest sessions that met these errors, for a few tenants that have no draft yet. Tenants take turns by $round.
WITH failures AS (
    SELECT concat_ws($separator, agent, tool, error_signature) AS error, tenant, session_id, ts
    FROM failed_calls
    WHERE commit_id >= $first_commit AND ts >= $findings_since
      AND non_production IS NULL AND array_has($agents, agent) AND error_signature IS NOT NULL
), met AS (
    SELECT error, tenant, session_id, max(ts) AS ts,
           row_number() OVER (PARTITION BY error, tenant ORDER BY max(ts) DESC, session_id) AS place
    FROM failures
    WHERE array_has($errors, error) AND (empty($drafted) OR NOT array_has($drafted, concat(error, $separator, tenant)))
    GROUP BY error, tenant, session_id
), newest AS (
    SELECT *, count(*) OVER (PARTITION BY error, tenant) AS sessions FROM met WHERE place <= $max_sessions
), numbered AS (
    SELECT *, CAST(dense_rank() OVER (PARTITION BY error ORDER BY tenant) AS BIGINT) AS number
    FROM newest WHERE sessions >= $min_sessions
), in_turn AS (
    SELECT session_id, ts, (number + $round) % max(number) OVER (PARTITION BY error) AS turn FROM numbered
)
SELECT session_id, max(ts) AS at FROM in_turn WHERE turn < $max_tenants GROUP BY session_id
