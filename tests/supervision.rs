//! The processes and loops of control, when they hang or keep failing, and what an edit restarts.

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::server::{QUICK_REFLECTION, QUICK_ROLLOUTS, Server, call, eventually, fresh};
use crate::site::{Site, TASKS, assert_has};

fn quick_site() -> Site {
    Site::new(&[("task_config.yaml", TASKS), QUICK_ROLLOUTS, QUICK_REFLECTION])
}

fn metric(server: &Server<'_>, series: &str) -> f64 {
    let page = server.get("/metrics");
    let value = page.as_str().unwrap().lines().find_map(|line| line.strip_prefix(series));
    value.unwrap_or_else(|| panic!("no {series} in {page}")).trim().parse().unwrap()
}

#[test]
fn a_frozen_reflector_delays_no_rollback_and_is_restarted_and_reported() {
    let site = quick_site();
    let server = site.serve(&[]);
    server.propose("agent", json!({"model": "tiny"}), "cost");
    let regulator = server.control().unwrap();
    let reflector = eventually("the reflector runs", || server.control_process("reflector"));
    // Outside its transactions, which would hold up every writer until it is restarted.
    let catalog = site.catalog();
    catalog.execute_batch("BEGIN IMMEDIATE").unwrap();
    kill_process(reflector, Signal::STOP).unwrap();
    catalog.execute_batch("COMMIT").unwrap();

    let weaker = |config: &Value, _| json!({"eval_score": u8::from(config["agent"]["model"] != "tiny")});
    assert_has(&server.drive("s1", "rolled_back", weaker), &["proven worse"]);

    let alerts = "SELECT subject, body LIKE '%has not reported for 15 s%' FROM alerts WHERE kind = 'fault'";
    server.await_rows(alerts, json!([["rrsi has a problem with reflector", true]]));
    eventually("it is restarted", || server.control_process("reflector").filter(|new| *new != reflector));
    server.await_health();
    assert_eq!(metric(&server, r#"rrsi_control_restarts_total{name="reflector"}"#), 1.0);
    assert_eq!(server.control(), Some(regulator));
}

#[test]
fn a_loop_that_keeps_failing_is_restarted_and_reported_until_it_works_again() {
    let site = quick_site();
    let server = site.serve(&[]);
    site.catalog().execute_batch("ALTER TABLE last_findings RENAME TO elsewhere").unwrap();
    server.send([fresh(1, call("ok", 5))]);
    server.await_problem("reflector", "`reflection` keeps failing: cannot reflect");
    assert_eq!(metric(&server, r#"rrsi_problem{part="reflector"}"#), 1.0);
    assert!(metric(&server, r#"rrsi_control_restarts_total{name="reflection"}"#) >= 1.0);
    server.await_rows("SELECT subject FROM alerts", json!([["rrsi has a problem with reflector"]]));

    site.catalog().execute_batch("ALTER TABLE elsewhere RENAME TO last_findings").unwrap();
    server.await_health();
}

#[test]
fn a_rollback_returns_only_once_it_is_served() {
    let site = quick_site();
    let server = site.serve(&[]);
    server.propose("query", json!({"timeout_ms": 6000}), "timeout_rate");
    eventually("the split is served", || (server.served("query", "timeout_ms", json!(6000)) > 0).then_some(()));
    let catalog = site.catalog();
    catalog.execute_batch("BEGIN IMMEDIATE").unwrap();
    server.signal(Signal::STOP);
    catalog.execute_batch("COMMIT").unwrap();
    let unconfirmed = site.run(&["rollback", "shop"]);
    server.signal(Signal::CONT);
    assert_eq!(unconfirmed.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&unconfirmed.stderr), &["is recorded", "has not confirmed"]);
    server.await_rows("SELECT status FROM rollouts", json!([["rolled_back"]]));

    server.propose("query", json!({"timeout_ms": 7000}), "timeout_rate");
    eventually("the split is served", || (server.served("query", "timeout_ms", json!(7000)) > 0).then_some(()));
    site.text(&["rollback", "shop"]);
    assert_eq!(server.served("query", "timeout_ms", json!(4000)), 400);
}

#[test]
fn only_an_edit_that_the_dataflow_reads_restarts_it() {
    let site = quick_site().with_environment(vec![("RRSI_LOG_LEVEL", "debug".into())]);
    let server = site.serve(&[]);
    let count = |text: &str| server.log().matches(text).count();
    let template = include_str!("../config/templates/adjust_timeout.yaml");
    let anchor = "SELECT 'reject' AS outcome, 'no' AS reason";
    for (edits, (file, text)) in (1..).zip([("templates/own.yaml", template), ("anchors/own.sql", anchor)]) {
        site.write(&format!("config/{file}"), text);
        eventually("the edit is in force", || (count("the edited config is in force") == edits).then_some(()));
    }
    let decision = || server.propose("query", json!({"timeout_ms": 6000}), "cost")["decision"].clone();
    eventually("the anchor is asked", || (decision() == "reject").then_some(()));
    server.send([fresh(1, call("ok", 5))]);
    assert_eq!(count("an epoch begins commit="), 1);

    site.write("config/prices.yaml", "models: {mid: [{from: 2020-01-01, input: 1}]}");
    eventually("a new epoch begins", || (count("an epoch begins commit=") == 2).then_some(()));
}
