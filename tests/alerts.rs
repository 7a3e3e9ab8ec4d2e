//! Which alerts and reports are raised. Their delivery is tested in `python/test_delivery.py`.

use serde_json::json;

use crate::server::{QUICK_REFLECTION, Server, call, fresh, unix_now};
use crate::site::{Site, TASKS, assert_has, with};

const ALERTS: &str = "SELECT subject FROM alerts ORDER BY subject";

fn report(server: &Server<'_>) -> [String; 2] {
    server.await_rows("SELECT count(*) FROM escalations", json!([[1]]));
    serde_json::from_value(server.rows("SELECT report, body FROM escalations JOIN alerts USING (id)")[0].clone())
        .unwrap()
}

#[test]
fn each_condition_is_told_once_across_rounds_and_restarts() {
    let harness =
        "reflect_seconds: 1\nalerts: {spend_limits: [{agent: shop, usd: 3}, {tenant: '*', usd: 2, per: month}]}";
    let boundary = "boundary: {rules: [{name: coins, match: [bitcoin], unless: [price], reply: Sorry.}]}";
    let tasks = TASKS.replace("  shop:\n", "  shop:\n    capabilities: {search: {baseline: 0.9}}\n");
    let site =
        Site::new(&[("task_config.yaml", &tasks), ("harness_config.yaml", harness), ("regularization.yaml", boundary)]);
    let trouble = |round: &str| {
        let scored = (0..40).map(|_| json!({"capability": "search", "eval_score": 0.7}));
        let others = [
            json!({"final_output": "Buy Bitcoin with card 4111."}),
            json!({"final_output": "The bitcoin price is up."}),
            json!({"tool_call": {"name": "teleport"}}),
            json!({"agent": "undeclared", "tool_call": {"name": "anything"}}),
            json!({"tenant": "o'neil", "cost_usd": 2.01}),
            json!({"tenant": round, "cost_usd": 2}),
        ];
        scored
            .chain(others)
            .enumerate()
            .map(|(number, fields)| fresh(format!("{round}{number}"), fields))
            .collect::<Vec<_>>()
    };
    let mut expected = vec![
        ["agent shop: spend is over $3.00 a day"],
        ["shop: an answer broke the boundary rule coins"],
        ["shop: called a tool that is not declared, teleport"],
        ["shop: scores on search have drifted"],
        ["tenant o'neil: spend is over $2.00 a month"],
    ];
    let server = site.serve(&[]);
    assert_eq!(
        server.post("/v1/check", json!({"agent": "shop", "text": "BITCOIN!"})),
        json!({"allowed": false, "rule": "coins", "reply": "Sorry."})
    );
    server.send(trouble("a"));
    server.await_rows(ALERTS, json!(expected));
    drop(server);

    let server = site.serve(&[]);
    server.send(trouble("b").into_iter().chain([fresh("z", json!({"tenant": "zed", "cost_usd": 9}))]));
    expected.push(["tenant zed: spend is over $2.00 a month"]);
    server.await_rows(ALERTS, json!(expected));
    assert_eq!(
        server.rows("SELECT session_id, rule FROM boundary_violations ORDER BY 1"),
        json!([["a40", "coins"], ["b40", "coins"]])
    );
    assert_eq!(server.rows("SELECT count(*) FROM alerts WHERE body LIKE '%4111%'"), json!([[0]]));
}

#[test]
fn three_refusals_in_a_row_make_one_report_whose_mailed_copy_has_no_logged_text() {
    let site = Site::with_tasks();
    let server = site.serve(&[]);
    let failure = with(call("Error: bad password hunter2", 9), json!({"tenant": "acme"}));
    server.send((0..8).map(|number| fresh(format!("f{number}"), failure.clone())));
    let propose = |limit| server.propose("query", json!({"timeout_ms": limit}), "timeout_rate");
    for limit in [20_000, 21_000, 5000, 22_000, 23_000] {
        propose(limit);
    }
    server.propose("charge", json!({"max_retries": 9}), "error_rate");
    assert_eq!(server.rows("SELECT count(*) FROM escalations"), json!([[0]]));
    for limit in [24_000, 25_000, 26_000] {
        propose(limit);
    }
    let [full, mailed] = report(&server);
    let common = [
        "3 suggestions in a row",
        "tenant acme: 8",
        "s7 (timeout_ms 4000 → 24000): reject, schema:",
        "widen its range",
    ];
    assert_has(&full, &[&common[..], &["hunter2"]].concat());
    assert_has(&mailed, &[&common[..], &["session f"]].concat());
    assert!(!mailed.contains("hunter2"), "{mailed}");
    let query = mailed.lines().find_map(|line| line.trim().strip_prefix("To read them: ")).unwrap();
    assert_eq!(server.rows(query).as_array().unwrap().len(), 8);
    assert_eq!(server.rows("SELECT agent, target_module, action FROM escalations"), json!([["shop", "query", "tune"]]));
}

#[test]
fn five_hours_under_the_baseline_make_a_report_and_four_do_not() {
    let site = Site::new(&[
        ("task_config.yaml", "agents: {shop: {capabilities: {default: {baseline: 0.9}}}}"),
        QUICK_REFLECTION,
    ]);
    let server = site.serve(&[]);
    let hour = |age: i64, score: f64| {
        let fields = json!({"timestamp": unix_now() - 3600 * age - 1500, "eval_score": score, "model": "mid"});
        (0..50).map(move |number| fresh(format!("{age}-{number}"), fields.clone()))
    };
    server.send((0..4).flat_map(|age| hour(age, 0.4)).chain(hour(5, 0.95)));
    server.await_rows("SELECT kind FROM alerts", json!([["drift"]]));
    // A later round has run once this is told.
    site.write("config/harness_config.yaml", "reflect_seconds: 1\nalerts: {spend_limits: [{agent: shop, usd: 1}]}");
    server.send([fresh("dear", json!({"cost_usd": 2}))]);
    server.await_rows("SELECT kind FROM alerts ORDER BY id", json!([["drift"], ["spend"]]));
    server.send(hour(4, 0.4));
    assert_has(&report(&server)[0], &["under the baseline of 0.900 for 5 hours", "model mid: 250", "scored 0.4"]);
}

#[test]
fn a_monstrous_suggestion_gets_its_decision_and_stops_nothing() {
    let site = Site::with_tasks();
    let server = site.serve(&[]);
    let deep = (0..124).fold(json!(1), |inner, _| json!([inner]));
    assert_has(server.propose("query", json!({"verbs": deep}), "cost")["reason"].as_str().unwrap(), &["32 levels"]);
    for _ in 0..3 {
        assert_eq!(server.post("/v1/suggestions", json!({"agent": "'".repeat(600_000)}))["decision"], "reject");
    }
    assert_has(&report(&server)[1], &["3 suggestions in a row", "No such failure in the last 24 hours"]);
    assert_eq!(server.get("/healthz")["status"], "ok");
}
