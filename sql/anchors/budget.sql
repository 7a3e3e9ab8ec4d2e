-- Verifying a change costs money, and each UTC day has only so much of it.
--
-- Defence and optimization have a budget each, so that an attack cannot freeze tuning.
-- The view `budgets` scales the day's limit by the load. At later stages the cost is already booked.
SELECT CASE WHEN estimated_cost_usd > highest_limit_usd THEN 'reject' ELSE 'queue' END AS outcome,
       CASE WHEN estimated_cost_usd > highest_limit_usd
           THEN concat('$', show(estimated_cost_usd), ' could never fit the ', budgets.budget,
                       ' budget of at most $', show(highest_limit_usd), ' a day')
           ELSE concat('$', show(estimated_cost_usd), ' on top of $', show(today_usd), ' would pass today''s ',
                       budgets.budget, ' budget of $', show(limit_usd))
       END AS reason,
       date_trunc('day', now()) + INTERVAL '1 day' AS retry_at,
       estimated_cost_usd, today_usd, limit_usd, steps_per_second
FROM suggestion JOIN budgets ON budgets.budget = suggestion.budget
WHERE stage = 'proposal' AND round(today_usd + estimated_cost_usd, 9) > limit_usd
