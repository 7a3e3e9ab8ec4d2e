"""Pathway: classify and aggregate, with no Python function on the path of a step.

Usage: SOURCE SCRATCH THREADS, where SOURCE is a folder or kafka://host:port/topic.
"""

import json
import os
import sys
from typing import Any

from job import ERROR_PREFIXES, TIMEOUT_PREFIX

COLUMNS = ["agent", "tool", "steps", "timeouts", "errors", "empties", "cost_nanos"]


def main(source: str, _scratch: str, threads: str) -> None:
    # It reads this when it is imported.
    os.environ["PATHWAY_THREADS"] = threads
    import pathway as pw

    schema = pw.schema_from_types(agent=str, tool=str, output=str, cost_usd=float)
    paths = {"tool": "/tool_call/name", "output": "/tool_call/output"}
    if source.startswith("kafka://"):
        brokers, topic = source.removeprefix("kafka://").split("/")
        settings = {
            "bootstrap.servers": brokers,
            "group.id": f"pathway-{os.getpid()}",
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": "5",
        }
        steps = pw.io.kafka.read(settings, topic, format="json", schema=schema, json_field_paths=paths, mode="static")
    else:
        steps = pw.io.jsonlines.read(source, schema=schema, json_field_paths=paths, mode="static")

    output = pw.this.output
    first, *others = (output.str.startswith(prefix) for prefix in ERROR_PREFIXES)
    for other in others:
        first |= other
    classified = steps.select(
        pw.this.agent,
        pw.this.tool,
        timeouts=pw.cast(int, output.str.startswith(TIMEOUT_PREFIX)),
        errors=pw.cast(int, first),
        empties=pw.cast(int, (output == "") & (pw.this.tool != "shell")),
        cost_nanos=pw.cast(int, pw.this.cost_usd * 1e9 + 0.25),
    )
    sums = {name: pw.reducers.sum(pw.this[name]) for name in COLUMNS[3:]}
    grouped = classified.groupby(pw.this.agent, pw.this.tool).reduce(
        pw.this.agent, pw.this.tool, steps=pw.reducers.count(), **sums
    )

    totals: dict[object, list[Any]] = {}

    def keep(key: object, row: dict[str, Any], time: int, is_addition: bool) -> None:
        if is_addition:
            totals[key] = [row[name] for name in COLUMNS]

    pw.io.subscribe(grouped, keep)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
    print(json.dumps({"accepted": sum(row[2] for row in totals.values()), "totals": list(totals.values())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
