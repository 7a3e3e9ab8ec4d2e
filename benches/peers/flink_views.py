"""The views of ../views in Flink SQL, as one streaming job that reads its source once.

A rolling period is left as its buckets, and a percentile is of durations rounded to 1%, which both spare Flink work.

Usage: FOLDER SCRATCH THREADS
"""

import json
import sys
from collections import Counter

from pyflink.common import RowKind

from flink_job import with_steps
from job import CLASS, CUSTOMERS

CALLS = f"""
    SELECT *, {CLASS} IN ('TIMEOUT', 'TOOL_ERROR') AS errored, SUBSTRING(ts, 1, 16) AS bucket
    FROM (
        SELECT session_id, agent, capability, tenant, model, input_tokens, output_tokens, cost_usd, eval_score,
               `timestamp` AS ts, tool_call.name AS tool, tool_call.output AS output,
               tool_call.duration_ms AS duration_ms
        FROM steps
    )"""
TOKENS_BY_TENANT = """
    SELECT tenant, count(*) AS steps, sum(input_tokens + output_tokens) AS tokens, max(ts) AS last_seen
    FROM calls GROUP BY tenant"""
# Each as its key, a count, and its other figures. For each WHERE on the steps, Flink would read the source again.
VIEWS = {
    "errors_by_tool": """
        SELECT concat_ws('/', agent, tool, bucket), count(*), CAST(count(*) FILTER (WHERE errored) AS STRING)
        FROM calls GROUP BY agent, tool, bucket""",
    "latency_by_minute": """
        SELECT concat_ws('/', bucket, tool), 0, CAST(PERCENTILE(exp(round(ln(duration_ms), 2)), 0.95) AS STRING)
        FROM calls GROUP BY bucket, tool""",
    "spend_by_tier": f"""
        SELECT concat_ws('/', tier, model), 0, CAST(sum(usd) AS STRING)
        FROM (SELECT tenant, model, sum(cost_usd) AS usd FROM calls GROUP BY tenant, model) AS spend
        JOIN (VALUES {CUSTOMERS}) AS customers (tenant, tier) ON spend.tenant = customers.tenant
        GROUP BY tier, model""",
    "tokens_by_tenant": "SELECT tenant, tokens, concat_ws(' ', CAST(steps AS STRING), last_seen) FROM tokens_by_tenant",
    "heavy_tenants": "SELECT '', count(*), CAST(sum(tokens) AS STRING) FROM tokens_by_tenant WHERE tokens > 1000000",
    "totals_found": """
        SELECT agent, 0, CAST(avg(CASE WHEN tool = 'docs_search' AND output LIKE '{%'
                                       THEN JSON_VALUE(output, '$.total' RETURNING INTEGER) END) AS STRING)
        FROM calls GROUP BY agent""",
    "active_sessions": """
        SELECT concat_ws('/', agent, bucket), count(DISTINCT session_id), '' FROM calls GROUP BY agent, bucket""",
    "common_errors": """
        SELECT concat_ws('/', tool, signature), count(signature), ''
        FROM (SELECT tool, CASE WHEN errored THEN REGEXP_REPLACE(output, '[0-9]+', '<n>') END AS signature FROM calls)
        GROUP BY tool, signature HAVING count(signature) > 10""",
    "slow_calls": """
        SELECT tool, 0, concat_ws(' ', CAST(min(ms) AS STRING), CAST(max(ms) AS STRING), CAST(avg(ms) AS STRING))
        FROM (SELECT tool, CASE WHEN duration_ms > 1000 THEN duration_ms END AS ms FROM calls) GROUP BY tool""",
    "success_by_model": """
        SELECT concat_ws('/', capability, model), count(*),
               concat_ws(' ', CAST(avg(score) AS STRING), CAST(count(*) FILTER (WHERE score >= 0.6) AS STRING))
        FROM (SELECT capability, model, max(eval_score) AS score FROM calls GROUP BY session_id, capability, model)
        GROUP BY capability, model""",
}


def main(source: str, scratch: str, threads: str) -> None:
    flink = with_steps(source, scratch, threads)
    flink.execute_sql(f"CREATE TEMPORARY VIEW calls AS {CALLS}")
    flink.execute_sql(f"CREATE TEMPORARY VIEW tokens_by_tenant AS {TOKENS_BY_TENANT}")
    parts = [
        f"SELECT CAST('{name}' AS STRING), CAST(k AS STRING), CAST(n AS BIGINT), CAST(rest AS STRING) "
        f"FROM ({sql}) AS kept (k, n, rest)"
        for name, sql in VIEWS.items()
    ]
    changes = flink.execute_sql(" UNION ALL ".join(parts)).collect()
    retractions = (RowKind.UPDATE_BEFORE, RowKind.DELETE)
    rows = {(row[0], row[1]): row[2] for row in changes if row.get_row_kind() not in retractions}

    figures: Counter[tuple[str, str]] = Counter()
    for (view, key), count in rows.items():
        if view in ("tokens_by_tenant", "success_by_model", "common_errors"):
            figures[view, key.split("/")[0] if view == "common_errors" else key] += count
    accepted = sum(count for (view, _), count in rows.items() if view == "errors_by_tool")
    print(json.dumps({"accepted": accepted, "figures": [[*key, count] for key, count in figures.items()]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
