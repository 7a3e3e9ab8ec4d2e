SELECT tool, error_signature, count(*) AS calls FROM steps WHERE errored GROUP BY 1, 2 HAVING count(*) > 10
