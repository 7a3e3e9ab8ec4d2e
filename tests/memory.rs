//! Episodes, signals, recall and forgetting, on the real embedding model.

use serde_json::{Value, json};

use crate::lessons::stuck;
use crate::server::{QUICK_ROLLOUTS, call, eventually, fresh, unix_now};
use crate::site::{START, Site, assert_has, counts, step, with};

fn session(id: &str, tenant: Option<&str>, task: &str) -> Value {
    fresh(id, json!({"tenant": tenant, "task": task, "final_output": "Done.", "eval_score": 1}))
}

fn ids(recalled: &Value) -> Vec<&str> {
    recalled["episodes"].as_array().unwrap().iter().map(|episode| episode["session_id"].as_str().unwrap()).collect()
}

#[test]
fn an_episode_sums_up_its_steps_and_signals() {
    let (site, signal) = (
        Site::new(&[]),
        |session: &str, kind: &str| json!({"session_id": session, "signal": kind, "timestamp": START}),
    );
    let liked = with(
        step(1, "query", "[1]", 5),
        json!({"task": "Find\nit", "final_output": "Found.", "eval_score": 0.9, "lessons": ["l1", "l1"]}),
    );
    let signals = [signal("s1", "thumbs_up"), signal("s2", "undo"), signal("s2", "like"), signal("none", "retry")];
    let report =
        site.ingest(stuck("s0", "north", "-u").into_iter().chain([liked, step(2, "query", "[1]", 5)]).chain(signals));
    assert_eq!(counts(&report), [7, 0, 1]);
    assert_has(&site.one("SELECT reason FROM rejected").to_string(), &["signal", "thumbs_up", "like"]);
    assert_eq!(
        site.rows("SELECT tenant, succeeded, failed_calls, retries, thumbs_up, undos, used_lessons, summary FROM episodes ORDER BY session_id"),
        json!([
            ["north", true, 1, 1, 0, 0, [], "Goal: Ship the release\nResult: succeeded after 2 steps\nKeep: shell failed with Error: the vault is sealed, and the session got past it"],
            [null, true, 0, 0, 1, 0, ["l1"], "Goal: Find it\nResult: succeeded with a score of 0.9 after 1 step: Found.\nKeep: query did it"],
            [null, false, 0, 0, 0, 1, [], "Goal: not logged\nResult: failed after 1 step\nKeep: query did not do it"],
        ])
    );
    assert_eq!(
        site.rows("SELECT (SELECT count(*) FROM signals) AS a, (SELECT count(*) FROM steps) AS b, (SELECT count(*) FROM scores) AS c"),
        json!([[3, 4, 0]])
    );
}

#[test]
fn recall_keeps_to_its_scope_and_its_budget() {
    let (site, north) = (Site::new(&[]), Some("north"));
    let (server, task) = (site.serve(&[]), "Refund the damaged order");
    server.send([
        session("own", north, task),
        with(session("week-old", north, task), json!({"timestamp": unix_now() - 7 * 86_400})),
        with(session("month-old", north, task), json!({"timestamp": unix_now() - 31 * 86_400})),
        with(session("billing", north, "Give a refund for a broken order"), json!({"capability": "billing"})),
        with(session("other-agent", north, task), json!({"agent": "bank"})),
        session("unlike", north, "Plot the rainfall in Peru"),
        with(session("south", Some("south"), task), json!({"eval_score": null})),
        session("nobody", None, task),
        session("mixed", north, task),
        fresh("mixed", json!({"step_id": 2, "tenant": "south"})),
    ]);
    let recall =
        |fields| server.post("/v1/recall", with(json!({"agent": "shop", "tenant": "north", "query": task}), fields));
    eventually("they are remembered", || (ids(&recall(json!({}))) == ["own", "billing", "week-old"]).then_some(()));
    assert_eq!(ids(&recall(json!({"capability": "billing"}))), ["billing"]);
    assert_eq!(
        (ids(&recall(json!({"tenant": "south"}))), ids(&recall(json!({"tenant": null})))),
        (vec!["south"], vec!["nobody"])
    );
    assert_eq!(ids(&recall(json!({"tenant": "", "capability": "", "tools": null}))), ["nobody"]);
    let tight = recall(json!({"max_tokens": 50}));
    assert!(ids(&tight) == ["own"] && tight["tokens"].as_u64().unwrap() <= 50, "{tight}");
    assert_eq!(ids(&site.json(&["recall", "shop", task, "--tenant", "south"])), ["south"]);

    server.send((1..=40).map(|number| {
        with(
            fresh(7, call(&format!("row {number} {}", "x".repeat(99)), 1)),
            json!({"step_id": number, "tenant": "north"}),
        )
    }));
    let working = recall(json!({"session_id": 7, "max_tokens": 200}));
    assert_has(working["working_memory"].as_str().unwrap(), &["earlier steps", "40. query: row 40"]);
    assert!(working["tokens"].as_u64().unwrap() <= 200);
    for not_theirs in
        [json!({"session_id": 7, "tenant": "south"}), json!({"session_id": "mixed"}), json!({"session_id": "week-old"})]
    {
        assert_eq!(recall(not_theirs)["working_memory"], Value::Null);
    }
}

#[test]
fn use_raises_a_value_and_what_is_useless_is_forgotten_unless_it_has_feedback() {
    let site = Site::new(&[QUICK_ROLLOUTS]);
    let (server, task) = (site.serve(&[]), "Reset my password");
    let thumb = json!({"session_id": "liked", "signal": "thumbs_up"});
    server.send(["good", "poor", "liked"].map(|id| session(id, None, task)).into_iter().chain([thumb]));
    let recall = |id: &str| server.post("/v1/recall", json!({"agent": "shop", "session_id": id, "query": task}));
    eventually("they are remembered", || (ids(&recall("first")).len() == 3).then_some(()));
    let users = ["u1", "u2", "u3", "u4"].map(|id| (id, recall(id)));
    server.send(users.iter().flat_map(|(id, _)| {
        [
            json!({"session_id": id, "signal": "useless", "episodes": ["poor", "liked"]}),
            fresh(id, json!({"eval_score": 1, "episodes": ["good"]})),
        ]
    }));
    server.await_rows(
        "SELECT session_id, round(value, 2) FROM memories ORDER BY 1",
        json!([["good", 2.2], ["liked", 0.2], ["poor", 0.2]]),
    );
    assert!(ids(&recall("last")).len() == 2 && !ids(&recall("last")).contains(&"poor"));
    assert_eq!(site.json(&["remember"])["forgotten"], 1);
    assert_eq!(server.rows("SELECT count(*) FROM episodes WHERE session_id = 'poor'"), json!([[1]]));
}

#[test]
fn a_signal_after_the_session_was_judged_counts_once() {
    let site = Site::new(&[QUICK_ROLLOUTS]);
    let (server, task) = (site.serve(&[]), "Reset my password");
    server.send(["a", "b", "c"].map(|id| session(id, None, task)));
    let recall = || server.post("/v1/recall", json!({"agent": "shop", "session_id": "user", "query": task}));
    eventually("they are remembered", || (ids(&recall()).len() == 3).then_some(()));
    let values = |a: f64, b: f64, c: f64| {
        server.await_rows("SELECT round(value, 2) FROM memories ORDER BY session_id", json!([[a], [b], [c]]));
    };
    let signal = |signal: &str, episode: &str| json!({"session_id": "user", "signal": signal, "episodes": [episode]});
    server.send([fresh("user", json!({"eval_score": 1, "episodes": ["a"]}))]);
    values(1.3, 1.0, 1.0);
    server.send([signal("useless", "b")]);
    values(1.3, 0.8, 1.0);
    server.send([signal("used", "c")]);
    values(1.3, 0.8, 1.3);
    server.send([signal("useless", "a")]);
    values(1.1, 0.8, 1.3);
}

#[test]
fn what_fades_is_condensed_into_a_draft_and_retention_spares_nothing() {
    let site = Site::new(&[]);
    let thumb = json!({"session_id": "s0", "signal": "thumbs_down", "timestamp": START});
    let report =
        site.ingest((0..4).flat_map(|number| stuck(&format!("s{number}"), "north", "--unseal")).chain([thumb]));
    assert_eq!((&report["findings"], site.json(&["remember"])["remembered"].take()), (&json!([]), json!(4)));
    site.ingest([step(20 * 86_400, "query", "[1]", 1)]);
    assert_eq!(site.json(&["remember"]), json!({"remembered": 0, "forgotten": 3, "drafts": ["l1"], "memories": 1}));
    assert_eq!(site.rows("SELECT sources FROM lessons"), json!([[["s1", "s2", "s3"]]]));

    site.json(&["approve", "l1"]);
    let by_task = |number: u32| {
        site.json(&["recall", "shop", "Ship the next release", "--tenant", "north", "--session", &number.to_string()])
    };
    assert!((0..8).any(|number| by_task(number)["lessons"][0]["id"] == "l1"));

    site.configure(json!({"storage": {"retention_days": 8}}));
    site.json(&["compact", "--all"]);
    assert_eq!(site.one("SELECT count(*) FROM memories"), 0);
}

#[test]
fn without_a_model_only_recall_fails_and_says_why() {
    let site = Site::with_tasks().offline();
    let server = site.serve(&[]);
    let (status, answer) = server.request("POST", "/v1/recall", &[], r#"{"agent": "shop", "query": "x"}"#);
    assert_eq!(status, 503);
    assert_has(&answer.to_string(), &["all-MiniLM-L6-v2", "cannot be fetched", "name a folder"]);
    assert_eq!(counts(&server.send([session("a", None, "Go")])), [1, 0, 0]);
    assert_eq!(
        (server.flag("a")["reason"].take(), server.get("/healthz")["status"].take()),
        (json!("STATIC"), json!("ok"))
    );
    drop(server);

    site.write("config/broken/model.onnx", "not a model");
    for (name, problem) in
        [("./broken", "has no tokenizer.json"), ("owner/../up", "neither owner/name"), ("./missing", "model.onnx")]
    {
        site.configure(json!({"models": {"embeddings": name}}));
        assert_has(&site.error(&["models", "fetch"]), &[name, problem]);
    }
}
