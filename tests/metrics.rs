//! Rollouts under the user's own metrics, and under anchors that are asked while they run.

use serde_json::{Value, json};

use crate::rollouts::{longer, slow_database};
use crate::server::{QUICK_ROLLOUTS, eventually, fresh};
use crate::site::{Site, TASKS, assert_has};

const REFUNDED: &str = "SELECT session_id, sum(json_get_int(input, 'cents')) AS value FROM steps WHERE tool = 'refund' GROUP BY session_id";

fn site_with(metric: &str, settings: &str, more: &[(&str, &str)]) -> Site {
    let regularization = format!("{}\nmetrics: {{refunded: {settings}}}", QUICK_ROLLOUTS.1);
    Site::new(
        &[
            &[("task_config.yaml", TASKS), ("regularization.yaml", &regularization), ("metrics/refunded.sql", metric)],
            more,
        ]
        .concat(),
    )
}

fn call(tool: &str, cents: Value) -> Value {
    json!({"tool_call": {"name": tool, "input": {"cents": cents}, "output": "done"}})
}

/// Each refund is as large under either config, but the new one gives them three times as often.
fn generous(config: &Value, number: u64) -> Value {
    let in_four = if config["query"]["timeout_ms"] == 6000 { 3 } else { 1 };
    call(if number % 4 < in_four { "refund" } else { "query" }, json!(500))
}

#[test]
fn a_metric_is_a_guardrail_and_a_session_with_no_row_in_it_counts_as_zero() {
    let site = site_with(REFUNDED, "{better: lower, margin: 0.1}", &[]);
    let server = site.serve(&[]);
    server.propose("query", json!({"timeout_ms": 6000}), "no_worse");
    assert_has(&server.drive("s1", "rolled_back", generous), &["proven worse: refunded 12", "→ 37"]);
    assert_eq!(server.rows("SELECT count(*) > 0 FROM rollout_metrics WHERE measure = 'refunded'"), json!([[true]]));
    let backtest = site.json(&["metrics", "backtest"]);
    assert_eq!(
        (&backtest["refunded"][0]["suggestion_id"], &backtest["refunded"][0]["would_roll_back"]),
        (&json!("s1"), &json!(true))
    );
}

#[test]
fn a_suggestion_may_name_a_metric_as_what_it_must_improve_even_a_negative_one() {
    let site = site_with(&REFUNDED.replace("sum(", "-1000 + sum("), "{better: higher, guardrail: false}", &[]);
    let server = site.serve(&[]);
    assert_eq!(server.propose("query", json!({"timeout_ms": 6000}), "unlisted")["decision"], "reject");
    server.propose("query", json!({"timeout_ms": 6000}), "refunded");
    assert_has(&server.drive("s2", "watch", generous), &["proven better: refunded -87", "→ -62"]);
}

#[test]
fn a_metric_that_fails_holds_the_promotion() {
    let metric = "SELECT session_id, sum(CAST(output AS INT)) AS value FROM steps GROUP BY session_id";
    let site = site_with(metric, "{better: lower}", &[]);
    let server = site.serve(&[]);
    longer(&server);
    let is_held_or_over = "reason LIKE '%has failed%' OR status <> 'running' AND status <> 'waiting'";
    let reason = server.drive_until(is_held_or_over, "s1", slow_database);
    assert_has(&reason, &["metrics/refunded.sql has failed", "Cannot cast"]);
    server.await_problem("views", "metrics/refunded.sql");
}

#[test]
fn a_metric_is_checked_and_tested() {
    let cases = "cases: [{tables: {steps: [{session_id: a, tool: refund, input: {cents: 5}}, {session_id: a, tool: refund, input: {cents: 2}}]}, rows: [{session_id: a, value: 7}]}]";
    let site = site_with(REFUNDED, "{better: lower}", &[("metrics/refunded.test.yaml", cases)]);
    assert_eq!(site.json(&["metrics", "test"])["passed"], 1);
    for (sql, fault) in [
        ("SELECT session_id, median(duration_ms) AS value FROM steps GROUP BY session_id", "median"),
        ("SELECT tool AS session_id, count(*) AS value FROM steps GROUP BY tool", "not of the form"),
        ("SELECT session_id, max(tool) AS value FROM steps GROUP BY session_id", "must be a number"),
        ("SELECT session_id, count(*) FROM steps GROUP BY session_id", "no `value` column"),
    ] {
        site.write("config/metrics/refunded.sql", sql);
        assert_has(
            &String::from_utf8_lossy(&site.run(&["metrics", "check"]).stdout),
            &["metrics/refunded.sql:1:1", fault],
        );
    }
    site.write("config/regularization.yaml", "metrics: {refunds: {better: lower}}");
    assert_has(&site.error(&["metrics", "check"]), &["there is no metrics/refunds.sql"]);
}

#[test]
fn an_anchor_that_rejects_stops_a_running_rollout_and_a_person_is_told() {
    let anchor = |least| {
        format!(
            "SELECT 'reject' AS outcome, 'too many refunds' AS reason FROM steps WHERE tool = 'refund' HAVING count(*) >= {least}"
        )
    };
    let regularization = format!("{}\nanchors: {{eager: shadow}}", QUICK_ROLLOUTS.1);
    let files = [
        ("task_config.yaml", TASKS),
        ("regularization.yaml", &regularization),
        ("anchors/refunds.sql", &anchor(5)),
        ("anchors/eager.sql", &anchor(1)),
    ];
    let site = Site::new(&files);
    let server = site.serve(&[]);
    longer(&server);
    server.await_rows("SELECT status FROM rollouts", json!([["running"]]));
    server.send([fresh(0, call("refund", json!(1)))]);
    let rejections =
        "SELECT anchor FROM verdict_history WHERE stage = 'running' AND outcome = 'reject' ORDER BY entry, anchor";
    server.await_rows(rejections, json!([["eager"]]));
    assert_eq!(server.rows("SELECT status FROM rollouts"), json!([["running"]]));

    server.send((1..5).map(|session| fresh(session, call("refund", json!(1)))));
    server.await_rows(
        "SELECT status, reason FROM rollouts",
        json!([["rolled_back", "rejected while it ran: refunds: too many refunds"]]),
    );
    eventually("the old config is back", || (server.served("query", "timeout_ms", json!(4000)) == 400).then_some(()));
    assert_eq!(server.rows("SELECT subject FROM alerts"), json!([["shop: rollout s1 was rolled back by an anchor"]]));
    assert_eq!(server.rows(rejections), json!([["eager"], ["eager"], ["refunds"]]));
    site.text(&["replay", "s1"]);
}
