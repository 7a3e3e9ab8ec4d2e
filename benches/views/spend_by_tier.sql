SELECT tier, model, sum(cost_usd) AS usd FROM steps JOIN customers USING (tenant) GROUP BY tier, model
