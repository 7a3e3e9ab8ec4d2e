-- Nothing starts or is promoted during a freeze in tables/freezes.csv. One that names no agent is for all.
-- A freeze ends as its `ends` begins, in UTC. Defence may go on.
SELECT 'queue' AS outcome, concat('the ', name, ' freeze lasts until ', ends) AS reason, ends AS retry_at
FROM freezes CROSS JOIN suggestion
WHERE starts <= now() AND now() < ends
  AND coalesce(freezes.agent = suggestion.agent, true)
  AND budget <> 'defense'
