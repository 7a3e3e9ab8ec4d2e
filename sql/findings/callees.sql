-- How often each tool and model was called.
SELECT agent, non_production, tool, model, sum(steps) AS calls FROM panes WHERE start >= $since GROUP BY 1, 2, 3, 4
