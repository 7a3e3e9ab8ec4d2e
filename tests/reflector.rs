//! From failures to findings to suggestions.

use serde_json::{Value, json};

use crate::site::{Site, TASKS, assert_has, healthy, step, with};

const SUGGESTIONS: &str =
    "SELECT target_module, action, old_values, parameters, high_risk, decision FROM suggestions ORDER BY id";

fn timeouts(numbers: std::ops::Range<i64>, duration_ms: i64) -> impl Iterator<Item = Value> {
    numbers.map(move |number| step(number, "query", "Error: timed out", duration_ms))
}

/// An agent whose usual score is 0.95, and whose next model has a price.
fn site_that_may_upgrade() -> Site {
    let tasks = format!("{TASKS}    capabilities: {{default: {{baseline: 0.95}}}}\n");
    Site::new(&[("task_config.yaml", &tasks), ("prices.yaml", "models: {big: [{from: 2026-01-01, input: 9}]}")])
}

fn in_session(session: &str, step_id: i64, record: Value) -> Value {
    with(record, json!({"session_id": session, "step_id": step_id}))
}

#[test]
fn a_finding_needs_a_batch_or_a_streak() {
    let site = Site::new(&[]);
    let fail = |number, kind: &str| step(number, "query", &format!("Error: {kind} at row {number}"), 5);
    let mut records: Vec<_> = healthy(0..100).collect();
    records.extend((100..105).map(|number| fail(number, "batch")));
    records.extend((110..114).map(|number| fail(number, "too few")));
    for number in 0..6 {
        let session = ["a", "b"][number as usize % 2];
        records.extend([
            in_session(session, 2 * number, fail(number, "two sessions")),
            in_session(session, 2 * number + 1, step(0, "mail", "1", 5)),
        ]);
    }
    for number in 0..3 {
        let thinks = with(step(number, "", "", 0), json!({"tool_call": null}));
        records.extend([
            in_session("stuck", 10 * number, fail(number, "streak")),
            in_session("stuck", 10 * number + 1, thinks),
        ]);
    }
    records.extend(
        (200..800).map(|number| step(number, "busy", if number % 120 == 0 { "Error: too rare" } else { "1" }, 5)),
    );
    site.ingest(records);
    assert_eq!(
        site.rows("SELECT signature, steps, sessions, example, example_session, next_step <> '' FROM findings"),
        json!([
            ["Error: batch at row <n>", 5, 5, "Error: batch at row 104", "s104", true],
            ["Error: streak at row <n>", 3, 1, "Error: streak at row 2", "stuck", true],
        ])
    );
}

#[test]
fn a_long_log_is_reported_whole_but_only_its_last_day_makes_suggestions() {
    let site = Site::with_tasks();
    let today = 3 * 86_400;
    let flaky = (today..today + 5).map(|number| step(number, "query", "Error: 503 Service Unavailable", 5));
    site.ingest(timeouts(0..20, 4000).chain(healthy(20..1000)).chain(flaky));
    assert_eq!(
        site.rows("SELECT failure_class, recent FROM findings"),
        json!([["TIMEOUT", false], ["TOOL_ERROR", true]])
    );
    assert_eq!(site.rows("SELECT action FROM suggestions"), json!([["retry_transient_error"]]));
}

#[test]
fn each_class_of_failure_has_a_template_and_high_risk_goes_first() {
    let site = site_that_may_upgrade();
    let blanks = (200..230).map(|number| step(number, "query", " ", 5));
    let low = (300..360).map(|number| with(step(number, "charge", "1", 5), json!({"model": "mid", "eval_score": 0.2})));
    site.ingest(healthy(0..100).chain(timeouts(100..120, 4000)).chain(blanks).chain(low.clone()));
    assert_eq!(
        site.rows(SUGGESTIONS),
        json!([
            ["query", "adjust_timeout", r#"{"timeout_ms":4000}"#, r#"{"timeout_ms":6000}"#, true, "approve"],
            ["query", "retry_empty_output", r#"{"max_retries":1}"#, r#"{"max_retries":2}"#, false, "approve"],
        ])
    );
    assert_eq!(
        site.one("SELECT justification FROM suggestions WHERE id = 's1'"),
        "in 24 hours, 33% of 150 calls of query failed; mean 1500 ms, P95 4010 ms"
    );

    // The low scores waited for the tools' fixes. With no failing tool, it is the model's turn.
    let site = site_that_may_upgrade();
    site.ingest(healthy(0..100).chain(low));
    assert_eq!(
        site.rows(SUGGESTIONS),
        json!([["agent", "upgrade_model", r#"{"model":"mid"}"#, r#"{"model":"big"}"#, false, "canary"]])
    );
}

#[test]
fn a_stronger_model_is_not_tried_for_low_scores_that_an_outage_explains() {
    let cases = [
        ("Error: timed out", 10, 0.1, false),
        ("Error: 503 Service Unavailable", 10, 0.1, false),
        ("Error: 503 Service Unavailable", 2, 0.5, true),
        ("Error: invalid argument", 10, 0.4, true),
    ];
    for (error, low_one_in, spared_share, is_tried) in cases {
        let site = site_that_may_upgrade();
        let session = |number: i64, output: &str, is_low: bool| {
            with(step(number, "undeclared", output, 5), json!({"model": "mid", "eval_score": u8::from(!is_low)}))
        };
        let spared = (0..40).map(|number| session(number, "1", number % low_one_in == 0));
        site.ingest(spared.chain((40..60).map(|number| session(number, error, true))));
        let finding =
            "SELECT share_without_outages, next_step LIKE '%mend the failing%' FROM findings WHERE tool IS NULL";
        assert_eq!(site.rows(finding), json!([[spared_share, !is_tried]]), "{error}");
        assert_eq!(
            site.one("SELECT count(*) > 0 FROM suggestions WHERE action = 'upgrade_model'"),
            is_tried,
            "{error}"
        );
    }
}

#[test]
fn a_rate_limit_gets_a_longer_wait_where_one_is_declared_and_other_errors_do_not() {
    let tasks = TASKS.replace("pool: {type: integer, default: 2}", "retry_delay_ms: {type: integer, default: 100}");
    for (error, action, parameters) in [
        ("Error: Rate Limit exceeded", "back_off", r#"{"max_retries":2,"retry_delay_ms":400}"#),
        ("Error: connection reset", "retry_transient_error", r#"{"max_retries":2}"#),
    ] {
        let site = Site::new(&[("task_config.yaml", &tasks)]);
        site.ingest(healthy(0..100).chain((100..120).map(|number| step(number, "query", error, 5))));
        assert_eq!(site.rows("SELECT action, parameters FROM suggestions"), json!([[action, parameters]]));
    }
}

#[test]
fn nothing_is_suggested_that_could_not_help() {
    let site = Site::with_tasks();
    let lasting = (100..120).map(|number| step(number, "query", "KeyError: 'zone'", 5));
    let unsafe_to_repeat = (200..220).map(|number| step(number, "charge", "Error: connection reset", 5));
    let mended_since = (300..320).flat_map(|number| {
        [
            with(step(number, "other", "1", 5), json!({"eval_score": 0.1})),
            json!({"session_id": format!("s{number}"), "eval_score": 0.9}),
        ]
    });
    let report = site.ingest(
        healthy(0..100).chain(lasting).chain(unsafe_to_repeat).chain(timeouts(400..420, 1000)).chain(mended_since),
    );
    assert_eq!((report["findings"].as_array().unwrap().len(), &report["suggestions"]), (3, &json!([])));
}

#[test]
fn only_a_sessions_last_score_makes_a_finding() {
    let site = Site::new(&[]);
    site.ingest((0..8).map(|number| with(step(number, "query", "1", 5), json!({"eval_score": 0.1}))));
    site.ingest(
        [(0, 0.9), (1, 0.9), (2, 0.0)].map(|(n, score)| json!({"session_id": format!("s{n}"), "eval_score": score})),
    );
    assert_eq!(site.rows("SELECT sessions, share, example_session FROM findings"), json!([[6, 0.75, "s2"]]));
}

#[test]
fn one_suggestion_stays_open_until_the_declared_config_changes() {
    let site = Site::with_tasks();
    site.ingest(timeouts(0..10, 4000));
    let report = site.ingest(timeouts(10..20, 4000));
    assert_eq!((&report["suggestions"], &report["standing_suggestions"][0]["id"]), (&json!([]), &json!("s1")));

    site.write("config/task_config.yaml", TASKS.replace("default: 4000", "default: 7000"));
    let old_version = site.one("SELECT base_version FROM suggestions");
    let slow = |number, version: &Value| with(step(number, "query", "1", 4500), json!({"config_version": version}));
    site.ingest(timeouts(20..80, 7000).chain([slow(80, &old_version), slow(81, &Value::Null)]));
    assert_eq!(
        site.rows("SELECT failure_class FROM steps WHERE duration_ms = 4500 ORDER BY ts"),
        json!([["TIMEOUT"], ["OK"]])
    );
    assert_eq!(
        site.rows("SELECT parameters, status FROM suggestions JOIN rollouts ON id = suggestion_id ORDER BY id"),
        json!([[r#"{"timeout_ms":6000}"#, "expired"], [r#"{"timeout_ms":9000}"#, "waiting"]])
    );
}

#[test]
fn after_a_rejection_the_reflector_waits() {
    let site =
        Site::new(&[("task_config.yaml", TASKS), ("anchors/never.sql", "SELECT 'reject' AS outcome, 'no' AS reason")]);
    let made = [0, 5, 7].map(|hours| {
        site.ingest(timeouts(hours * 3600..hours * 3600 + 10, 4000))["suggestions"].as_array().unwrap().len()
    });
    assert_eq!(made, [1, 0, 1]);
}

#[test]
fn own_templates_are_filled_and_a_broken_one_costs_only_itself() {
    let template = |expression: &str| {
        format!(
            "failure_class: TOOL_ERROR\nparameters: {{pool: {expression}}}\ntrigger: '{{{{ finding.example }}}}'\n\
             expected_gain: room\nrisk: load\nverification: error_rate\nbudget: defense\neffort: {{api_calls: 1000}}"
        )
    };
    let site = Site::with_tasks();
    site.write("config/templates/broken.yaml", template("old.nothing + 1"));
    site.write("config/templates/grow_pool.yml", template("old.pool * 2"));
    let report = site.ingest((0..5).map(|number| step(number, "query", "Error: pool {{ 7 * 7 }} is full", 5)));
    assert_has(report["warnings"][0].as_str().unwrap(), &["templates/broken.yaml", "`pool`"]);
    assert_eq!(
        site.rows(r#"SELECT parameters, "trigger" FROM suggestions"#),
        json!([[r#"{"pool":4}"#, "Error: pool {{ 7 * 7 }} is full"]])
    );
    assert_eq!(site.rows("SELECT budget, cost_usd FROM refinement_ledger"), json!([["defense", 2.0]]));

    site.write("config/templates/broken.yaml", template("1 +"));
    assert_has(&site.error(&["ingest", "steps.jsonl"]), &["templates/broken.yaml", "syntax error"]);
}
