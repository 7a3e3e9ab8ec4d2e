"""DuckDB, in one batch: classify, archive, count distinct steps, aggregate. Usage: FOLDER SCRATCH THREADS."""

import json
import sys

import duckdb

from job import CLASS, FIELDS, TOTALS


def main(folder: str, scratch: str, threads: str) -> None:
    database = duckdb.connect(config={"threads": threads, "preserve_insertion_order": False, "temp_directory": scratch})
    columns = FIELDS | {"tool_call": "STRUCT(name STRING, input STRING, output STRING, duration_ms DOUBLE)"}
    steps = database.read_json(f"{folder}/*", format="newline_delimited", columns=columns)
    flat = steps.select("* EXCLUDE (tool_call), tool_call.name AS tool, tool_call.* EXCLUDE (name)")
    flat.select(f"*, {CLASS} AS class").to_parquet(f"{scratch}/steps.parquet", compression="zstd")
    archive = database.read_parquet(f"{scratch}/steps.parquet")
    rows = archive.aggregate(f"agent, tool, {TOTALS}, approx_quantile(duration_ms, 0.95)").fetchall()
    [(distinct,)] = archive.aggregate("count(DISTINCT (session_id, step_id))").fetchall()
    print(json.dumps({"accepted": distinct, "totals": [row[:-1] for row in rows]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
