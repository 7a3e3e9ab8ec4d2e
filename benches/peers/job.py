"""The job that the peers do, in SQL that DuckDB and Flink both read.

They classify by the first characters of an output, which is right for the generated log only.
"""

FIELDS = {
    "session_id": "STRING",
    "step_id": "BIGINT",
    "timestamp": "STRING",
    "agent": "STRING",
    "capability": "STRING",
    "tenant": "STRING",
    "model": "STRING",
    "input_tokens": "BIGINT",
    "output_tokens": "BIGINT",
    "cost_usd": "DOUBLE",
    "final_output": "STRING",
    "eval_score": "DOUBLE",
}

TIMEOUT_PREFIX = "TimeoutError"
ERROR_PREFIXES = ("Error", "Traceback", '{"error')

CLASS = f"""CASE
    WHEN output LIKE '{TIMEOUT_PREFIX}%' THEN 'TIMEOUT'
    WHEN {" OR ".join(f"output LIKE '{prefix}%'" for prefix in ERROR_PREFIXES)} THEN 'TOOL_ERROR'
    WHEN output = '' AND tool <> 'shell' THEN 'EMPTY_OUTPUT'
    ELSE 'OK'
END"""

# For each agent and tool. src/peers.rs asks rrsi for the same columns.
TOTALS = """count(*),
    count(*) FILTER (WHERE class = 'TIMEOUT'),
    count(*) FILTER (WHERE class = 'TOOL_ERROR'),
    count(*) FILTER (WHERE class = 'EMPTY_OUTPUT'),
    sum(CAST(cost_usd * 1e9 + 0.25 AS BIGINT))"""

# The lookup table of the views, as src/views writes it for rrsi.
CUSTOMERS = ", ".join(f"('tenant-{tenant}', 'tier-{tenant % 3}')" for tenant in range(50))
