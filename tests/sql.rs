//! `rrsi sql`.

use serde_json::json;

use crate::site::{Site, assert_has, healthy, step, with};

#[test]
fn every_table_can_be_read_before_and_after_data() {
    let site = Site::with_tasks();
    let tables = site.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'");
    let counts: Vec<_> =
        tables.as_array().unwrap().iter().map(|row| format!("SELECT count(*) AS n FROM {}", row[0])).collect();
    let total = format!("SELECT sum(n) FROM ({})", counts.join(" UNION ALL "));
    let before = site.one(&total).as_u64();
    assert!(counts.len() > 25 && !site.path("data").exists());
    site.ingest(healthy(0..5));
    assert!(site.one(&total).as_u64() > before);
}

#[test]
fn values_keep_their_kind_in_json() {
    let site = Site::new(&[]);
    let call = json!({"name": "t", "input": {"b": 1, "a": [2]}, "duration_ms": "1.5", "call_id": "c1"});
    site.ingest([with(
        step(0, "t", "", 0),
        json!({"session_id": 7, "tool_call": call, "cost_usd": 0.1, "region": "eu"}),
    )]);
    assert_eq!(
        site.sql(
            "SELECT session_id, ts, now() AS clock, input, output, duration_ms, cost_usd, cost_nanos, errored, extra,
                    TIMESTAMP '2026-01-02 03:04:05' AS naive, CAST(ts AS DATE) AS day FROM steps"
        ),
        json!([{
            "session_id": "7", "ts": "2026-09-21T14:13:20Z", "clock": "2026-09-21T14:13:20Z", "input": r#"{"b":1,"a":[2]}"#,
            "output": null, "duration_ms": 1.5, "cost_usd": 0.1, "cost_nanos": 100_000_000, "errored": false,
            "extra": r#"{"region":"eu","tool_call":{"call_id":"c1"}}"#, "naive": "2026-01-02T03:04:05Z", "day": "2026-09-21",
        }])
    );
    assert_eq!(
        site.sql("SELECT a.agent, b.agent FROM steps a, steps b"),
        json!([{"agent": "shop", "agent:2": "shop"}])
    );
    assert_eq!(site.sql("-- no rows\nSELECT 1 WHERE false"), json!([]));
}

#[test]
fn logged_text_stays_text_in_a_terminal_and_a_spreadsheet() {
    let site = Site::new(&[]);
    let report = site.text(&[
        "ingest",
        site.write("log", crate::site::lines((0..5).map(|n| step(n, "=cmd()", "Error: \x1b]0;x\x07", 5)))),
    ]);
    let query = "SELECT DISTINCT tool, output, -1 AS number FROM steps";
    for shown in [report, site.text(&["sql", query])] {
        assert!(shown.contains(r"\u{1b}]0;x") && !shown.contains('\x1b'), "{shown}");
    }
    assert_eq!(
        site.text(&["sql", "SELECT DISTINCT tool, -1 AS n FROM steps", "--format", "csv"]),
        "tool,n\n'=cmd(),-1\n"
    );
}

#[test]
fn percentile_over_steps_is_the_live_p95() {
    let site = Site::new(&[]);
    let report = site.ingest((0..997).map(|number| step(number, "query", "1", number * number % 7919)));
    let live = report["live"]["tool_health"].as_array().unwrap().iter().find(|row| row["period"] == "24h").unwrap();
    assert_eq!(
        site.rows(
            "SELECT percentile(duration_ms, 0.95), (SELECT p95_ms FROM tool_health WHERE period = '24h'),
                    (SELECT percentile(duration_ms, 0.95, steps) FROM panes) FROM steps"
        ),
        json!([[live["p95_ms"], live["p95_ms"], live["p95_ms"]]])
    );
    assert_has(&site.error(&["sql", "SELECT percentile(duration_ms, 95) FROM steps"]), &["from 0 to 1"]);
}

#[test]
fn a_corrected_price_corrects_the_past() {
    let site = Site::new(&[]);
    let tokens = json!({"model": "mid", "input_tokens": 1000, "cache_read_tokens": 900, "output_tokens": 10});
    site.ingest([with(step(0, "query", "1", 5), tokens)]);
    let query =
        "SELECT cost_usd, unpriced_steps FROM cost_ledger UNION ALL SELECT cost_usd, unpriced_steps FROM sessions";
    for (rates, row) in
        [("input: 3, output: 15", json!([null, 1])), ("input: 3, cache_read: 0.3, output: 15", json!([0.00072, 0]))]
    {
        site.write("config/prices.yaml", format!("models: {{mid: [{{from: 2026-01-01, {rates}}}]}}"));
        assert_eq!(site.rows(query), json!([row, row]));
    }
}

#[test]
fn sql_only_reads_and_only_the_store() {
    let site = Site::new(&[]);
    site.ingest(healthy(0..1));
    let outside = site.path(site.write("outside.csv", "a\n1\n")).display().to_string();
    for query in [
        format!("COPY (SELECT 1) TO '{outside}'"),
        format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{outside}'"),
        format!("SELECT * FROM '{outside}'"),
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{outside}'"),
        "SELECT 1 INTO t".into(),
        "INSERT INTO suggestions SELECT * FROM suggestions".into(),
        "SET datafusion.execution.batch_size = 1".into(),
        "SELECT 1; DROP TABLE steps".into(),
    ] {
        assert_has(&site.error(&["sql", &query]), &["error: "]);
    }
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "a\n1\n");
    assert_has(&site.error(&["sql", "SELECT * FROM step"]), &["no table `step`", "steps, "]);
}

#[test]
fn a_query_past_a_limit_is_told_which() {
    let site = Site::new(&[]);
    let endless = "FROM generate_series(1, 1000000000000)";
    for (limits, query, expected) in [
        ("seconds: 1", format!("SELECT sum(value % 7) {endless}"), "sql.seconds"),
        ("memory_mib: 300", "SELECT cardinality(generate_series(1, 100000000))".into(), "sql.memory_mib"),
        ("result_mib: 1", format!("SELECT value {endless}"), "sql.result_mib"),
        ("", format!("SELECT {}", ["1"; 30_000].join("+")), "more than 1000 operators"),
    ] {
        site.write("config/harness_config.yaml", format!("sql: {{{limits}}}"));
        assert_has(&site.error(&["sql", &query]), &[expected]);
    }
}

#[test]
fn the_reference_is_that_of_the_schemas_and_describes_every_table_and_column() {
    let page = Site::new(&[]).text(&["schema", "tables"]);
    assert!(page == include_str!("../docs/tables.md"), "run `rrsi schema tables > docs/tables.md`");
    assert!(page.contains("## cost_forecast\n") && !page.contains("\n\n.\n"));
    let undescribed: Vec<&str> = page.lines().filter(|line| line.ends_with("|  |")).collect();
    assert!(undescribed.is_empty(), "describe these in sql/reference.txt: {undescribed:?}");
}

#[test]
fn piped_statements_run_in_turn_until_one_fails() {
    let site = Site::new(&[]);
    let run = |script: &str| {
        let script = std::fs::File::open(site.path(site.write("script.sql", script))).unwrap();
        let output = site.command(&["sql", "--format", "json"]).stdin(script).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let (code, printed, _) =
        run("\u{feff}SELECT 1 AS a; SELECT\r\n 'it''s;\n' AS b -- c;\n;\n\n.format csv\nSELECT 2 AS \"c;\"");
    assert_eq!((code, printed.as_str()), (Some(0), "[{\"a\":1}]\n[{\"b\":\"it's;\\n\"}]\n\"c;\"\n2\n"));
    let (code, printed, error) = run("SELECT 1 AS a;\nSELECT nope;\nSELECT 2;\n");
    assert_eq!((code, printed.as_str()), (Some(1), "[{\"a\":1}]\n"));
    assert_has(&error, &["line 1, column 8", "nope"]);
}
