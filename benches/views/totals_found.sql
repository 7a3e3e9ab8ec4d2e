SELECT agent, avg(json_get_int(output, 'total')) AS mean_total FROM steps WHERE tool = 'docs_search' GROUP BY agent
