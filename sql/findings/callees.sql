-- How often each tool and model was called. tables/findings.rs fills in the calls from before the last 24 hours.
SELECT agent, non_production, tool, model, sum(steps_24h) AS calls, sum(steps_5m) AS calls_in_surge_period
FROM (SELECT agent, non_production, tool, model, steps_24h, steps_5m FROM call_counts {earlier})
GROUP BY agent, non_production, tool, model
