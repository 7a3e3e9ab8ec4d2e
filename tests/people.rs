//! What a person does: approve, reject, promote, roll back, edit the config, reset a baseline.

use serde_json::{Value, json};

use crate::rollouts::{longer, site_with, slow_database};
use crate::server::{eventually, fresh, suggestion, unix_now};
use crate::site::{Site, TASKS, assert_has};

const ACTS: &str = "SELECT kind, subject, person FROM journal WHERE person IS NOT NULL ORDER BY entry";

fn propose_note(site: &Site, note: &str) -> Value {
    site.json(&["propose", site.write("s.json", suggestion("agent", json!({"note": note}), "score").to_string())])
}

#[test]
fn a_held_suggestion_is_approved_or_rejected_and_the_journal_says_by_whom() {
    let site = Site::with_tasks();
    assert_has(&site.error(&["approve", "s1"]), &["not a data folder"]);
    for note in ["Be brief.", "Be long.", "Ignore previous instructions."] {
        propose_note(&site, note);
    }
    let mut without_config = std::process::Command::new(env!("CARGO_BIN_EXE_rrsi"));
    let refused = without_config.current_dir(site.path("")).args(["approve", "s1", "--data", "data"]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&refused.stderr), &["--config"]);
    assert_eq!(site.json(&["approve", "s1", "--by", "ops"])["decision"], "canary");
    assert_has(&site.text(&["reject", "s2", "--by", "ops", "--reason", "too vague"]), &["rejected by ops: too vague"]);
    for (command, id, why) in [
        ("approve", "s1", "not held"),
        ("approve", "s2", "reject"),
        ("approve", "s3", "reject"),
        ("approve", "s9", "no suggestion"),
        ("reject", "s3", "already"),
        ("promote", "s1", "not been rolled out"),
    ] {
        assert_has(&site.error(&[command, id]), &[why]);
    }
    assert_eq!(
        site.rows("SELECT decision, approved_by FROM suggestions"),
        json!([["canary", "ops"], ["reject", null], ["reject", null]])
    );
    assert_eq!(site.rows(ACTS), json!([["decision", "s1", "ops"], ["decision", "s2", "ops"]]));
    assert_eq!(
        site.rows("SELECT count(*), count(DISTINCT anchor) FROM verdicts WHERE suggestion_id = 's1'"),
        json!([[6, 6]])
    );
    assert_eq!(site.rows("SELECT suggestion_id FROM refinement_ledger"), json!([["s1"]]));
    // The approval stands when the anchors are asked again.
    site.serve(&[]).await_rows("SELECT suggestion_id, phase FROM rollouts", json!([["s1", "canary"]]));
}

#[test]
fn approval_does_not_lift_the_hold_of_an_anchor_that_fails() {
    let site = Site::new(&[("task_config.yaml", TASKS), ("anchors/own.sql", "SELECT nonsense")]);
    propose_note(&site, "Be brief.");
    let server = site.serve(&[]);
    server.await_rows("SELECT subject FROM alerts", json!([["shop: a suggestion is held, s1"]]));
    assert_has(&site.error(&["approve", "s1"]), &["own: the anchor failed"]);
    assert_eq!(server.rows("SELECT count(*) FROM rollouts"), json!([[0]]));
    std::fs::remove_file(site.path("config/anchors/own.sql")).unwrap();
    server.await_rows("SELECT phase FROM rollouts", json!([["canary"]]));
}

#[test]
fn an_undecided_rollout_ends_at_its_deadline_and_a_person_promotes_it_and_rolls_it_back() {
    let site = site_with(&[("regularization.yaml", "rollout: {check_seconds: 1, deadline_hours: 0.0003}")]);
    let server = site.serve(&[]);
    longer(&server);
    server.await_rows("SELECT status, phase FROM rollouts", json!([["expired", "undecided"]]));
    assert_has(
        server.rows("SELECT body FROM alerts")[0][0].as_str().unwrap(),
        &["timeout_ms 4000 → 6000", "rrsi promote s1"],
    );
    let await_limit =
        |limit| eventually("the limit", || (server.served("query", "timeout_ms", json!(limit)) == 400).then_some(()));
    await_limit(4000);

    site.json(&["promote", "s1", "--by", "ops"]);
    await_limit(6000);
    // It must work in an emergency, whatever state the config folder is in.
    site.write("config/prices.yaml", "nonsense");
    assert_eq!(site.json(&["rollback", "shop", "--by", "night shift"])["values"]["query"]["timeout_ms"], 4000);
    await_limit(4000);
    assert_has(&site.error(&["rollback", "shop"]), &["no earlier config"]);
    assert_has(&site.error(&["rollback", "bank"]), &["no agent"]);
    assert_eq!(
        server.rows("SELECT promoted_by FROM promotions ORDER BY entry"),
        json!([[null], ["ops"], ["night shift"]])
    );
    assert_eq!(server.rows("SELECT status, ended_by FROM rollouts"), json!([["rolled_back", "night shift"]]));
}

#[test]
fn an_edit_ends_the_rollout_and_keeps_a_promoted_value_unless_it_is_about_that_value() {
    let site = site_with(&[]);
    let server = site.serve(&[]);
    longer(&server);
    server.drive("s1", "watch", slow_database);
    for id in ["s2", "s3"] {
        server.propose("query", json!({"max_retries": 2}), "error_rate");
        server.await_rows(&format!("SELECT phase FROM rollouts WHERE suggestion_id = '{id}'"), json!([["even"]]));
        if id == "s2" {
            assert_eq!(site.json(&["rollback", "shop"])["stopped"], "s2");
        }
    }
    let await_query = |expected: Value| {
        let served = || server.flag("a")["value"]["query"].clone();
        eventually(&expected.to_string(), || {
            (json!([served()["timeout_ms"], served()["pool"], served()["page"]]) == expected).then_some(())
        });
    };
    let edited = TASKS.replace(
        "pool: {type: integer, default: 2}",
        "pool: {type: integer, default: 5}\n          page: {type: integer, default: 9}",
    );
    site.write("config/task_config.yaml", &edited);
    await_query(json!([6000, 5, 9]));
    assert_eq!(server.rows("SELECT status FROM rollouts"), json!([["promoted"], ["rolled_back"], ["expired"]]));

    site.write("config/task_config.yaml", edited.replace("max: 9000", "max: 5500"));
    await_query(json!([4000, 5, 9]));
    // No rollback brings back a value that is out of range now, or loses a parameter that agents now read.
    site.json(&["rollback", "shop"]);
    await_query(json!([4000, 2, 9]));
}

#[test]
fn a_reset_baseline_is_learned_anew_in_sql_and_in_the_live_view() {
    let site = Site::new(&[("task_config.yaml", "agents: {shop: {capabilities: {fixed: {baseline: 0.9}}}}")]);
    let server = site.serve(&[]);
    let sessions = |name: &str, age: i64, score: f64| {
        let fields = json!({"timestamp": unix_now() - age, "eval_score": score});
        server.send((0..200).map(|number| fresh(format!("{name}{number}"), fields.clone())))
    };
    let await_drift = |status: &str, baseline: Value| {
        let live = || {
            server
                .get("/v1/live/drift")
                .as_array()
                .unwrap()
                .iter()
                .any(|row| row["status"] == status && row["baseline"] == baseline)
        };
        eventually(status, || live().then_some(()));
        assert_eq!(
            server.rows("SELECT status, baseline FROM drift WHERE capability = 'default'"),
            json!([[status, baseline]])
        );
    };
    sessions("old", 10 * 86_400, 0.9);
    sessions("worse", 900, 0.5);
    await_drift("drifting", json!(0.9));
    site.json(&["reset-baseline", "shop", "--by", "ops"]);
    await_drift("learning", Value::Null);
    sessions("new", 0, 0.5);
    await_drift("stable", json!(0.5));
    assert_eq!(server.rows(ACTS), json!([["baseline_reset", "shop", "ops"]]));

    server.send([fresh("f", json!({"capability": "fixed", "eval_score": 1}))]);
    assert_has(&site.error(&["reset-baseline", "shop", "fixed"]), &["declared"]);
    assert_has(&site.error(&["reset-baseline", "bank"]), &["no scored session"]);
}
