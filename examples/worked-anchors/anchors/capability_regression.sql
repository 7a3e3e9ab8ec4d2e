-- While one capability is under its baseline, only changes that are meant to raise scores go on,
-- and those begin as canaries. It is asked again before each promotion.
SELECT CASE WHEN verification = 'score' THEN 'canary' ELSE 'queue' END AS outcome,
       concat(capability, ' scores ', show(recent), ' against a baseline of ', show(baseline)) AS reason,
       sessions, period
FROM drift JOIN suggestion ON drift.agent = suggestion.agent
WHERE capability = $guarded_capability AND status = 'drifting'
