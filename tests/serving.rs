//! `rrsi serve`: its routes, its live views, its config and its life cycle.

use std::io::Write;

use rustix::process::{Signal, test_kill_process};
use serde_json::{Value, json};

use crate::server::{Server, call, eventually, fresh, suggestion, unix_now};
use crate::site::{Site, TASKS, assert_has, counts, lines, with};

const FLAG: &str = "/ofrep/v1/evaluate/flags/shop";

#[test]
fn posted_steps_are_committed_when_answered_and_each_sender_gets_its_own_counts() {
    let site = Site::with_tasks();
    let server = site.serve(&[]);
    std::thread::scope(|scope| {
        for sender in 1..=6 {
            let server = &server;
            scope.spawn(move || {
                let steps: Vec<_> =
                    (0..10 * sender).map(|number| fresh(format!("{sender}-{number}"), call("ok", 5))).collect();
                let body = lines([&steps[..], &steps[..sender]].concat()) + "\n{broken\n";
                let answer = server.post("/v1/steps", body);
                assert_eq!(counts(&answer), [10 * sender as u64, sender as u64, 1]);
                assert_eq!(answer["rejections"][0]["position"], 11 * sender + 2);
            });
        }
    });
    assert_eq!(counts(&server.post("/v1/steps", "")), [0, 0, 0]);

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(lines((0..9000).map(|number| fresh(number, call(&"x".repeat(300), 5)))).as_bytes()).unwrap();
    let (zipped, header) = (gzip.finish().unwrap(), [("Content-Encoding", "gzip")]);
    assert_eq!(server.request("POST", "/v1/steps", &header, &zipped[..zipped.len() / 2]).0, 400);
    assert_eq!(counts(&server.request("POST", "/v1/steps", &header, &zipped).1), [9000, 0, 0]);

    let control = eventually("control runs", || server.control());
    server.end_with(Signal::KILL);
    assert_eq!(site.one("SELECT count(*) FROM steps"), 9210);
    let has_ended = || {
        std::fs::read_to_string(format!("/proc/{}/stat", control.as_raw_pid()))
            .map_or(true, |stat| stat.contains(") Z "))
    };
    eventually("control ends with serve", || has_ended().then_some(()));
}

#[test]
fn it_stops_cleanly_and_is_the_only_writer() {
    let site = Site::with_tasks();
    let server = site.serve(&[]);
    assert_has(&site.error(&["serve", "--listen", "127.0.0.1:0"]), &["another rrsi process"]);
    assert_has(&site.error(&["ingest", site.write("steps.jsonl", "")]), &["another rrsi process"]);
    let (control, mut events) = (eventually("control runs", || server.control()), server.events(""));
    assert!(server.end_with(Signal::TERM).success());
    assert!(events.next().is_none() && test_kill_process(control).is_err());
    assert_has(&site.error(&["serve", "nowhere.jsonl", "--listen", "127.0.0.1:0"]), &["nowhere.jsonl"]);
}

#[test]
fn the_clock_is_the_wall_clock_only_while_it_serves() {
    let site = Site::with_tasks();
    let recent = "SELECT count(*) FROM tool_health WHERE period = '5m'";
    let server = site.serve(&[]);
    server.send([fresh(1, with(call("ok", 5), json!({"timestamp": unix_now() - 1800})))]);
    assert_eq!((server.rows(recent), site.one(recent)), (json!([[0]]), json!(0)));
    drop(server);
    assert_eq!(site.one(recent), 1);
}

#[test]
fn live_views_equal_sql_stream_their_changes_and_drain() {
    let site = Site::new(&[("prices.yaml", "tools: {query: [{from: 2020-01-01, per_call: 0.5}]}")]);
    let server = site.serve(&[]);
    let mut events = server.events("?streams=tool_health");
    // It is in the one-minute window for 8 to 18 seconds more.
    server.send([fresh("old", json!({"timestamp": unix_now() - 42, "tool_call": {"name": "fading"}}))]);
    server.send(
        (0..50).map(|number| fresh(number, with(call(["ok", "Error: no"][number % 2], 7), json!({"eval_score": 0.5})))),
    );

    for (view, filter) in
        [("tool_health", "tool = 'query' AND period = '24h'"), ("cost_ledger", "tool = 'query'"), ("drift", "true")]
    {
        let stored =
            server.post("/v1/sql", json!({"query": format!("SELECT * FROM {view} WHERE {filter}")}))[0].clone();
        let is_same = |row: &Value| row.as_object().unwrap().iter().all(|(column, value)| stored[column] == *value);
        eventually(view, || {
            server.get(&format!("/v1/live/{view}")).as_array().unwrap().iter().any(is_same).then_some(())
        });
    }
    assert!(events.any(|(name, row)| name == "tool_health" && row["tool_errors"] == 25));
    assert!(events.any(|(_, row)| row == json!({"agent": "shop", "tool": "fading", "period": "1m", "removed": true})));

    site.write("config/prices.yaml", "tools: {query: [{from: 2020-01-01, per_call: 2}]}");
    let is_repriced =
        || server.get("/v1/live/cost_ledger").as_array().unwrap().iter().any(|row| row["cost_usd"] == 100.0);
    eventually("a new price corrects the live ledger", || is_repriced().then_some(()));
    assert_eq!(server.request("GET", "/v1/live/steps", &[], "").0, 404);
}

#[test]
fn no_step_is_lost_or_doubled_while_the_config_is_edited() {
    let site = Site::with_tasks();
    let server = site.serve(&[]);
    let mut sent = 0;
    for edit in 1..=3 {
        site.write("config/harness_config.yaml", format!("commit_seconds: {edit}"));
        eventually("the edit is taken up", || {
            let answer = server.send((sent.max(10) - 10..sent + 100).map(|number| fresh(number, call("ok", 5))));
            assert_eq!(counts(&answer), [100, sent.min(10), 0]);
            sent += 100;
            (server.log().matches("in force").count() == edit).then_some(())
        });
    }
    assert_eq!(server.rows("SELECT count(*), count(DISTINCT session_id) FROM steps"), json!([[sent, sent]]));
    let live = || {
        server
            .get("/v1/live/tool_health")
            .as_array()
            .unwrap()
            .iter()
            .any(|row| row["period"] == "24h" && row["steps"] == sent)
    };
    eventually("the live view has them all", || live().then_some(()));
}

#[test]
fn a_broken_edit_keeps_the_old_config_and_says_why() {
    let site = Site::with_tasks();
    let server = site.serve(&[]);
    let await_problem = |part: &str| {
        eventually(part, || {
            server.get("/healthz")["problems"]["config"]
                .as_str()
                .filter(|problem| problem.contains(part))
                .map(str::to_owned)
        })
    };
    let decision = || {
        site.json(&[
            "propose",
            "--dry-run",
            site.write("s.json", suggestion("query", json!({"timeout_ms": 8000}), "cost").to_string()),
        ])
    };

    site.write("config/task_config.yaml", TASKS.replace("default: 4000", "defualt: 3000"));
    assert_has(&await_problem("defualt"), &["task_config.yaml", "line"]);
    assert_eq!(server.flag("a")["value"]["query"]["timeout_ms"], 4000);
    // Control too goes on with the old one, even after a restart.
    rustix::process::kill_process(eventually("control runs", || server.control()), Signal::KILL).unwrap();
    assert_eq!(decision()["decision"], "approve");

    site.write("config/task_config.yaml", TASKS.replace("default: 4000", "default: 3000"));
    site.write(
        "config/anchors/sla.sql",
        "SELECT 'reject' AS outcome, 'too long' AS reason FROM changes WHERE new_nmber > 7000",
    );
    assert_has(&await_problem("anchors/sla.sql"), &["new_nmber"]);
    assert_eq!(server.flag("a")["value"]["query"]["timeout_ms"], 4000);

    site.write(
        "config/anchors/sla.sql",
        "SELECT 'reject' AS outcome, 'too long' AS reason FROM changes WHERE new_number > 7000",
    );
    eventually("the mended edit is served", || {
        (server.flag("a")["value"]["query"]["timeout_ms"] == 3000).then_some(())
    });
    eventually("the new anchor decides", || (decision()["decision"] == "reject").then_some(()));
    assert_eq!(
        (server.get("/healthz")["status"].clone(), site.one("SELECT count(*) FROM suggestions")),
        (json!("ok"), json!(0))
    );
}

#[test]
fn ofrep_answers_as_its_specification_says() {
    let site = Site::with_tasks();
    let server = site.serve(&[]);
    let flag = server.flag("a");
    assert_eq!(json!([flag["key"], flag["reason"], flag["value"]["agent"]["model"]]), json!(["shop", "STATIC", "mid"]));
    assert_eq!(server.rows("SELECT version, suggestion_id FROM config_history"), json!([[flag["variant"], null]]));
    assert_eq!(
        server.post("/ofrep/v1/evaluate/flags", json!({"context": {"targetingKey": 7}}))["flags"],
        json!([flag])
    );
    for (path, body, status, code) in [
        ("/ofrep/v1/evaluate/flags/bank", r#"{"context": {"targetingKey": "a"}}"#, 404, "FLAG_NOT_FOUND"),
        (FLAG, r#"{"context": {}}"#, 400, "TARGETING_KEY_MISSING"),
        (FLAG, r#"{"context": {"targetingKey": []}}"#, 400, "INVALID_CONTEXT"),
        (FLAG, "{", 400, "PARSE_ERROR"),
    ] {
        let (got, answer) = server.request("POST", path, &[], body);
        assert_eq!((got, answer["errorCode"].as_str()), (status, Some(code)), "{body}");
    }
    for (path, body, part) in [
        ("/v1/sql", r#"{"query": "SELECT nope"}"#, "nope"),
        ("/v1/check", "{}", "text"),
        ("/v1/suggestions", "[]", "map"),
    ] {
        let (status, answer) = server.request("POST", path, &[], body);
        assert!(status == 400 && answer["error"].as_str().unwrap().contains(part), "{path}: {status} {answer}");
    }
}

#[test]
fn the_demo_mends_a_fault_stops_a_harm_and_refuses_a_danger() {
    let site = Site::new(&[]);
    let endings = site.json(&["demo"])["suggestions"].clone();
    let fates =
        endings.as_array().unwrap().iter().map(|ending| json!([ending["decision"], ending["rollout"]["status"]]));
    assert_eq!(
        Value::from_iter(fates),
        json!([["approve", "promoted"], ["canary", "rolled_back"], ["reject", null], ["hold", null]])
    );
    assert_has(&site.error(&["demo"]), &["not empty"]);
}

#[test]
fn labels_past_the_limit_count_as_other_in_the_live_views_and_stay_whole_in_sql() {
    let prices = "models: {mid: [{from: 2020-01-01, input: 1000000}]}";
    let site = Site::new(&[
        ("task_config.yaml", TASKS),
        ("harness_config.yaml", "memory: {live_keys: 3}"),
        ("prices.yaml", prices),
    ]);
    let step = |number: i64, name: String| {
        fresh(
            number,
            json!({"tool_call": {"name": name}, "tenant": name, "capability": name, "model": "mid", "input_tokens": 1, "eval_score": 1}),
        )
    };
    let check = |server: &Server<'_>| {
        let rows = |view: &str| server.get(&format!("/v1/live/{view}")).as_array().unwrap().clone();
        let total = |rows: &[Value], column: &str| rows.iter().filter_map(|row| row[column].as_f64()).sum::<f64>();
        let hour = || Vec::from_iter(rows("tool_health").into_iter().filter(|row| row["period"] == "1h"));
        let totals =
            || [total(&hour(), "steps"), total(&rows("cost_ledger"), "cost_usd"), total(&rows("drift"), "sessions")];
        eventually("nothing is missing from the totals", || (totals() == [81.0; 3]).then_some(()));
        let steps_of = |tool: &str| hour().iter().find(|row| row["tool"] == tool).map(|row| row["steps"].clone());
        assert_eq!([steps_of("busy"), steps_of("query")], [Some(json!(30)), Some(json!(1))]);
        assert!(
            steps_of("other").is_some()
                && hour().len() <= 5
                && rows("cost_ledger").len() == 4
                && rows("drift").len() == 4
        );
        assert_eq!(server.rows("SELECT count(DISTINCT tenant), sum(cost_usd) FROM cost_ledger"), json!([[52, 81.0]]));
    };
    let server = site.serve(&[]);
    server.send((0..30).map(|number| step(number, "busy".into())));
    server.send((30..80).map(|number| step(number, format!("junk-{number}"))));
    server.send([step(80, "query".into()), json!({"session_id": "79", "eval_score": 0.5})]);
    check(&server);
    drop(server);
    check(&site.serve(&[]));
}
