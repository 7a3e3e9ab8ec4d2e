SELECT count(*) AS tenants, sum(tokens) AS tokens FROM tokens_by_tenant WHERE tokens > 1000000
