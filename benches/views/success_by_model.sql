SELECT capability, model, count(*) AS sessions, avg(score) AS score, count(*) FILTER (WHERE succeeded) AS succeeded
FROM sessions GROUP BY capability, model
