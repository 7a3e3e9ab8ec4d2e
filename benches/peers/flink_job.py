"""Flink SQL, streaming: drop resends, classify, aggregate. All of it runs in the JVM.

Usage: SOURCE SCRATCH THREADS, where SOURCE is a folder or kafka://host:port/topic.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from pyflink.common import Configuration, RowKind
from pyflink.table import EnvironmentSettings, TableEnvironment

from job import CLASS, FIELDS, TOTALS

CONNECTOR = "flink-sql-connector-kafka", "5.1.0-2.3"
# The throughput collector, and room enough that all state stays on the heap.
JVM = "-Xms8g -Xmx8g -XX:+UseParallelGC"
SETTINGS = {
    "pipeline.object-reuse": "true",
    "state.backend.type": "hashmap",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "1 s",
    "table.exec.mini-batch.size": "50000",
    "table.optimizer.agg-phase-strategy": "TWO_PHASE",
}


def kafka_connector() -> Path:
    name, version = CONNECTOR
    jar = Path(sys.prefix) / f"{name}-{version}.jar"
    if not jar.exists():
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"
        options = [f"-Dartifact=org.apache.flink:{name}:{version}", f"-DoutputDirectory={sys.prefix}"]
        subprocess.run(["mvn", "-q", "-B", goal, *options], check=True, stdout=sys.stderr)
    return jar


def source_options(source: str) -> dict[str, str]:
    if not source.startswith("kafka://"):
        return {"connector": "filesystem", "path": source}
    brokers, topic = source.removeprefix("kafka://").split("/")
    bounds = {"scan.startup.mode": "earliest-offset", "scan.bounded.mode": "latest-offset"}
    return {"connector": "kafka", "topic": topic, "properties.bootstrap.servers": brokers} | bounds


def with_steps(source: str, scratch: str, threads: str) -> TableEnvironment:
    """An environment whose table `steps` is the source."""
    settings = Configuration()
    own = {"parallelism.default": threads, "io.tmp.dirs": scratch}
    if source.startswith("kafka://"):
        own["pipeline.jars"] = kafka_connector().as_uri()
    loopback = dict.fromkeys(["rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"], "127.0.0.1")
    os.environ["JAVA_TOOL_OPTIONS"] = JVM
    for key, value in (SETTINGS | own | loopback).items():
        settings.set_string(key, value)
    flink = TableEnvironment.create(
        EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(settings).build()
    )

    columns = ", ".join(f"`{name}` {kind}" for name, kind in FIELDS.items())
    options = ", ".join(f"'{key}' = '{value}'" for key, value in (source_options(source) | {"format": "json"}).items())
    flink.execute_sql(f"""
        CREATE TABLE steps ({columns}, tool_call ROW<name STRING, output STRING, duration_ms DOUBLE>,
                            arrived AS PROCTIME())
        WITH ({options})""")
    return flink


def main(source: str, scratch: str, threads: str) -> None:
    flink = with_steps(source, scratch, threads)
    # Classified before the shuffle, so that no text crosses it.
    changes = flink.execute_sql(f"""
        SELECT agent, tool, {TOTALS} FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY session_id, step_id ORDER BY arrived) AS copy
            FROM (
                SELECT session_id, step_id, arrived, agent, tool, cost_usd, {CLASS} AS class
                FROM (SELECT *, tool_call.name AS tool, tool_call.output AS output FROM steps)
            )
        ) WHERE copy = 1 GROUP BY agent, tool""")
    totals = {(row[0], row[1]): list(row) for row in changes.collect() if row.get_row_kind() != RowKind.UPDATE_BEFORE}
    print(json.dumps({"accepted": sum(row[2] for row in totals.values()), "totals": list(totals.values())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
