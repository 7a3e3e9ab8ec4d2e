"""The views of ../views as ClickHouse's materialized views, in its embedded build. Each is read once at the end.

A rolling period is left as its buckets, which spares ClickHouse work.

Usage: FOLDER SCRATCH THREADS ENGINE, where ENGINE is MergeTree, or Null to keep no steps.
"""

import json
import sys

from chdb.session import Session

from job import CLASS, CUSTOMERS

COLUMNS = """session_id String, step_id Int64, timestamp DateTime64(3, 'UTC'), agent LowCardinality(String),
    capability LowCardinality(String), tenant LowCardinality(String), model LowCardinality(String),
    input_tokens Int64, output_tokens Int64, cost_usd Float64, final_output String, eval_score Nullable(Float64),
    tool_call Tuple(name LowCardinality(String), input String, output String, duration_ms Float64)"""
CALLS = f"""(
    SELECT *, tool_call.name AS tool, tool_call.output AS output, tool_call.duration_ms AS duration_ms,
           ({CLASS}) IN ('TIMEOUT', 'TOOL_ERROR') AS errored, toStartOfMinute(timestamp) AS bucket
    FROM steps
)"""
# Each with its keys, its aggregates, and the steps that it is about.
MATERIALIZED = {
    "errors_by_tool": ("agent, tool, bucket", "countState() AS calls, countIfState(errored) AS errors", "true"),
    "latency_by_minute": ("bucket, tool", "quantileDDState(0.01, 0.95)(duration_ms) AS p95_ms", "true"),
    "spend": ("tenant, model", "sumState(cost_usd) AS usd", "true"),
    "tokens_by_tenant": (
        "tenant",
        "countState() AS steps, sumState(input_tokens + output_tokens) AS tokens, maxState(timestamp) AS last_seen",
        "true",
    ),
    "totals_found": (
        "agent",
        "avgState(JSONExtract(output, 'total', 'Nullable(Int64)')) AS mean",
        "tool = 'docs_search'",
    ),
    "active_sessions": ("agent, bucket", "uniqState(session_id) AS sessions", "true"),
    "common_errors": (
        "tool, replaceRegexpAll(output, '[0-9]+', '<n>') AS signature",
        "countState() AS calls",
        "errored",
    ),
    "slow_calls": (
        "tool",
        "minState(duration_ms) AS least, maxState(duration_ms) AS most, avgState(duration_ms) AS mean",
        "duration_ms > 1000",
    ),
    "sessions": ("capability, model, session_id", "maxState(eval_score) AS score", "true"),
}
TOKENS = """
    SELECT tenant, sumMerge(tokens) AS figure, countMerge(steps), maxMerge(last_seen)
    FROM tokens_by_tenant GROUP BY ALL"""
READS = {
    "errors_by_tool": "SELECT agent, tool, countMerge(calls), countIfMerge(errors) FROM errors_by_tool GROUP BY ALL",
    "latency_by_minute": "SELECT bucket, tool, quantileDDMerge(0.01, 0.95)(p95_ms) FROM latency_by_minute GROUP BY ALL",
    "spend_by_tier": "SELECT tier, model, sumMerge(usd) FROM spend JOIN customers USING (tenant) GROUP BY ALL",
    "tokens_by_tenant": TOKENS,
    "heavy_tenants": f"SELECT count(), sum(figure) FROM ({TOKENS}) WHERE figure > 1000000",
    "totals_found": "SELECT agent, avgMerge(mean) FROM totals_found GROUP BY ALL",
    "active_sessions": "SELECT agent, uniqMerge(sessions) FROM active_sessions GROUP BY ALL",
    "common_errors": """
        SELECT tool, sum(merged)
        FROM (SELECT tool, countMerge(calls) AS merged FROM common_errors GROUP BY tool, signature HAVING merged > 10)
        GROUP BY ALL""",
    "slow_calls": "SELECT tool, minMerge(least), maxMerge(most), avgMerge(mean) FROM slow_calls GROUP BY ALL",
    "success_by_model": """
        SELECT concat(capability, '/', model), count(), avg(merged), countIf(merged >= 0.6)
        FROM (SELECT capability, model, maxMerge(score) AS merged FROM sessions GROUP BY capability, model, session_id)
        GROUP BY ALL""",
}


def main(source: str, scratch: str, threads: str, engine: str) -> None:
    clickhouse = Session(scratch)
    for statement in [
        f"SET max_threads = {threads}, max_insert_threads = {threads}, parallel_view_processing = 1",
        "SET date_time_input_format = 'best_effort', output_format_json_quote_64bit_integers = 0",
        f"CREATE TABLE steps ({COLUMNS}) ENGINE = {engine} {'' if engine == 'Null' else 'ORDER BY tuple()'}",
        "CREATE TABLE customers (tenant String, tier String) ENGINE = Memory",
        f"INSERT INTO customers VALUES {CUSTOMERS}",
    ]:
        clickhouse.query(statement)
    for name, (keys, aggregates, condition) in MATERIALIZED.items():
        order = "tool, signature" if name == "common_errors" else keys
        clickhouse.query(f"""
            CREATE MATERIALIZED VIEW {name} ENGINE = AggregatingMergeTree ORDER BY ({order})
            AS SELECT {keys}, {aggregates} FROM {CALLS} WHERE {condition} GROUP BY {order}""")
    clickhouse.query(f"INSERT INTO steps SELECT * FROM file('{source}/*.jsonl', JSONEachRow)")

    views = {name: json.loads(clickhouse.query(sql, "JSONCompact").bytes())["data"] for name, sql in READS.items()}
    checked = ("tokens_by_tenant", "success_by_model", "common_errors")
    figures = [[name, *row[:2]] for name in checked for row in views[name]]
    print(json.dumps({"accepted": sum(row[2] for row in views["errors_by_tool"]), "figures": figures}))


if __name__ == "__main__":
    main(*sys.argv[1:])
