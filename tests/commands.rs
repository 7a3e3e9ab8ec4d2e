//! The examples, `rrsi init`, and how commands fail.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::site::{Site, assert_has, healthy, lines, step, with};

#[test]
fn the_example_log_shows_every_part_of_the_report_as_the_docs_do() {
    let (site, root) = (Site::new(&[]), Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    let run = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rrsi"));
        let output = command
            .current_dir(root)
            .args(arguments)
            .args(["--config", "examples/config", "--data"])
            .arg(site.path("data"))
            .output()
            .unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let report = run(&["ingest", "examples/steps.jsonl"]);
    assert_has(
        &report,
        &["316 accepted, 3 resends, 2 rejected", "Slowest tools", "Cost: $14.11", "1 drifting", "\nRejected\n"],
    );
    let docs = std::fs::read_to_string(root.join("docs/config.md")).unwrap();
    let excerpt = docs.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    assert_has(&report, &Vec::from_iter(excerpt.lines().filter(|line| *line != "...")));
    assert_has(&run(&["propose", "examples/suggestion.json"]), &["s4 REJECT", "not declared idempotent"]);
    for secret in ["data", "data/history", "data/catalog.sqlite"] {
        assert_eq!(site.path(secret).metadata().unwrap().permissions().mode() & 0o077, 0, "{secret}");
    }
}

#[test]
fn init_declares_only_what_the_log_shows() {
    let site = Site::new(&[]);
    let awkward = "no: \"x\" #\n\u{2028}";
    let calls = |tool: &'static str, count, output: &'static str, duration: fn(i64) -> i64| {
        (0..count).map(move |number| step(number, tool, output, duration(number)))
    };
    let log = healthy(0..200)
        .chain(calls("query", 4, "Error: timed out", |number| 30_020 + 100 * number))
        .chain(calls("query", 2, "", |_| 5))
        .chain(calls("scattered", 4, "Error: timed out", |number| 1000 << number))
        .chain(calls("outlived", 4, "Error: timed out", |_| 2000).chain(calls("outlived", 1, "done", |_| 9000)))
        .chain(calls("quiet", 20, "", |_| 5))
        .chain([with(step(0, awkward, "1", 5), json!({"agent": "null", "capability": "007"}))]);
    assert_eq!(site.json(&["init", "config", "--from", site.write("log.jsonl", lines(log))])["tools"], 5);
    assert!(!site.path("data").exists());
    assert_eq!(
        site.rows(
            "SELECT m.agent, m.module, empty_ok, default_value
             FROM declared_modules m LEFT JOIN declared_parameters p ON m.agent = p.agent AND m.module = p.module
             WHERE m.module <> 'agent' ORDER BY 1, 2"
        ),
        json!([
            ["null", awkward, false, null],
            ["shop", "outlived", false, null],
            ["shop", "query", false, "30000"],
            ["shop", "quiet", true, null],
            ["shop", "scattered", false, null],
        ])
    );
    assert_has(&site.error(&["init", "config"]), &["task_config.yaml exists"]);
}

#[test]
fn a_config_error_stops_a_command_before_it_writes() {
    for (name, text, expected) in [
        ("regularization.yaml", "review: {}\nbudgte: {}", &["regularization.yaml", "line 2", "budgte"][..]),
        ("price.yaml", "", &["price.yaml", "prices.yaml"]),
        ("tables/steps.csv", "a\n1", &["built-in table"]),
    ] {
        let site = Site::new(&[(name, text)]);
        assert_has(&site.error(&["ingest", site.write("log", lines(healthy(0..1)))]), expected);
        assert!(!site.path("data").exists());
    }
}

#[test]
fn wrong_usage_exits_2_and_a_bad_file_1() {
    let site = Site::new(&[]);
    for arguments in [&["ingest"][..], &["ingest", "-", "--workers", "0"], &["sql", "SELECT 1", "--format", "xml"]] {
        assert_eq!(site.run(arguments).status.code(), Some(2), "{arguments:?}");
    }
    assert_has(&site.error(&["propose", site.write("list.json", "[]")]), &["list.json", "one JSON object"]);
}

#[test]
fn an_empty_variable_is_not_set() {
    let names = ["RRSI_DATA", "RRSI_CONFIG", "RRSI_WORKERS", "RRSI_LOG_FORMAT"];
    let site = Site::new(&[]).with_environment(names.map(|name| (name, String::new())).into());
    site.ingest(healthy(0..1));
    let mut bare = std::process::Command::new(env!("CARGO_BIN_EXE_rrsi"));
    bare.current_dir(site.path("")).args(["ingest", "steps.jsonl"]).envs(names.map(|name| (name, "")));
    assert!(bare.output().unwrap().status.success() && site.path("rrsi-data").exists());
}
