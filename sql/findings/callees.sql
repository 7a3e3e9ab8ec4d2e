-- How often each tool and model was called. tables/findings.rs fills in the calls of the range.
SELECT agent, non_production, tool, model, sum(calls) AS calls, sum(newest) AS calls_in_surge_period
FROM (
    SELECT agent, non_production, tool, model, steps AS calls, 0 AS newest FROM {calls}
    UNION ALL
    SELECT agent, non_production, tool, model, 0 AS calls, steps AS newest FROM panes WHERE start >= $surge_since
)
GROUP BY agent, non_production, tool, model
