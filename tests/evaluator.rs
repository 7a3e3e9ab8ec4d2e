//! Model-labelled scores, and when they count.

use serde_json::{Value, json};

use crate::server::{QUICK_ROLLOUTS, fresh};
use crate::site::{Site, assert_has, with};

const TASKS: &str = "agents: {shop: {tools: {query: {parameters: {timeout_ms: {type: integer, default: 4000}}}}}}";

fn answer(is_good: bool) -> Value {
    json!({"final_output": if is_good { "Here it is, all done." } else { "Sorry, I was unable." }})
}

#[test]
fn its_scores_fill_only_gaps_and_count_only_if_it_is_good_enough() {
    let rollouts = |min_auc: f64| {
        format!("rollout: {{settle_seconds: 0, check_seconds: 1, min_sessions: 20}}\nevaluator: {{min_auc: {min_auc}}}")
    };
    let site = Site::new(&[
        ("task_config.yaml", TASKS),
        (QUICK_ROLLOUTS.0, &rollouts(0.999)),
        ("harness_config.yaml", "models: {cores: 1}"),
    ]);
    let scored = |number: u32| {
        let (is_good, is_mislabelled) = (number.is_multiple_of(2), number.is_multiple_of(11));
        with(
            fresh(number, answer(is_good)),
            json!({"task": format!("Job {}", number / 4), "eval_score": u8::from(is_good != is_mislabelled)}),
        )
    };
    site.ingest((0..10).map(scored));
    assert_has(&site.error(&["evaluator", "fit"]), &["needs 20 sessions"]);
    assert_has(&site.error(&["evaluator", "score"]), &["there is no evaluator"]);
    let unscored = [
        fresh("good", answer(true)),
        fresh("bad", answer(false)),
        with(fresh("stranger", answer(true)), json!({"agent": "bank"})),
    ];
    site.ingest((10..80).map(scored).chain(unscored));
    let fit = site.json(&["evaluator", "fit"]);
    assert!(
        fit["auc"].as_f64().unwrap() > 0.75 && fit["baseline_auc"] == 0.5 && fit["counts_in_decisions"] == false,
        "{fit}"
    );
    assert_eq!(site.json(&["evaluator", "score"])["scored"], 2);
    let labelled = "SELECT session_id, label, model_scores.score > 0.5, sessions.score FROM model_scores JOIN sessions USING (session_id) ORDER BY 1";
    assert_eq!(
        site.rows(labelled),
        json!([["bad", "model-labelled", false, null], ["good", "model-labelled", true, null]])
    );

    let server = site.serve(&[]);
    server.propose("query", json!({"timeout_ms": 8000}), "timeout_rate");
    server.await_rows("SELECT status FROM rollouts", json!([["running"]]));
    let act = |number: u32| {
        let flag = server.flag(&format!("live{number}"));
        with(
            fresh(format!("live{number}"), answer(flag["metadata"]["promoted"] == true)),
            json!({"config_version": flag["variant"]}),
        )
    };
    server.send((0..100).map(act));
    server.await_rows("SELECT count(*) FROM model_scores", json!([[102]]));
    server.await_rows(
        "SELECT count(*) > 0, count(*) FILTER (WHERE measure = 'score') FROM rollout_metrics",
        json!([[true, 0]]),
    );
    assert_eq!(server.rows("SELECT status FROM rollouts"), json!([["running"]]));
    site.write("config/regularization.yaml", rollouts(0.7));
    server.await_rows(
        "SELECT status, reason LIKE '%score% of the scores are model-labelled' FROM rollouts",
        json!([["rolled_back", true]]),
    );
}
