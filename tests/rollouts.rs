//! Rollouts under `rrsi serve`, with agents that fetch their config and post their steps.

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::server::{QUICK_REFLECTION, QUICK_ROLLOUTS, Server, call, eventually, fresh, suggestion};
use crate::site::{Site, TASKS, assert_has, counts, with};

const PHASES: &str = "SELECT phase FROM rollouts";

pub fn site_with(more: &[(&str, &str)]) -> Site {
    Site::new(&[&[("task_config.yaml", TASKS), QUICK_ROLLOUTS], more].concat())
}

/// Every third query needs 5 s.
pub fn slow_database(config: &Value, number: u64) -> Value {
    let limit = config["query"]["timeout_ms"].as_u64().unwrap();
    match number % 3 {
        0 if limit < 5000 => call("Error: timed out", limit),
        0 => call("[1]", 5000),
        _ => call("[1]", 1000),
    }
}

pub fn longer(server: &Server<'_>) -> Value {
    server.propose("query", json!({"timeout_ms": 6000}), "timeout_rate")
}

#[test]
fn a_fault_is_found_mended_watched_and_rolled_back_when_the_fix_turns_bad() {
    let site = site_with(&[QUICK_REFLECTION]);
    let server = site.serve(&[]);
    let reason = server.drive("s1", "watch", slow_database);
    assert_has(&reason, &["timeout_rate 33.", "judged without score"]);
    assert_eq!(
        server.rows("SELECT count(*) FROM steps WHERE duration_ms = 5000 AND failure_class <> 'OK'"),
        json!([[0]])
    );
    let measures = "SELECT DISTINCT measure FROM rollout_metrics WHERE half_width > 0 ORDER BY 1";
    assert_eq!(server.rows(measures), json!([["failure_free"], ["latency"], ["timeout_rate"]]));
    let stages = "SELECT DISTINCT stage FROM verdict_history ORDER BY 1";
    assert_eq!(server.rows(stages), json!([["promotion"], ["proposal"], ["start"]]));

    drop(server);
    let server = site.serve(&[]);
    assert_eq!(server.served("query", "timeout_ms", json!(6000)), 400);
    let only_with_the_fix = |config: &Value, number| match config["query"]["timeout_ms"] == 6000 {
        true => call("Error: no such table", 10),
        false => slow_database(config, number),
    };
    assert_has(&server.drive("s1", "rolled_back", only_with_the_fix), &["after its promotion", "failure_free"]);
    assert_eq!(server.rows("SELECT count(*) > 0 FROM rollout_metrics WHERE phase = 'recheck'"), json!([[true]]));
    eventually("the old config is back", || (server.served("query", "timeout_ms", json!(4000)) == 400).then_some(()));
    assert_eq!(server.rows("SELECT suggestion_id FROM promotions ORDER BY entry"), json!([[null], ["s1"], [null]]));
    assert_eq!(
        server.rows("SELECT subject FROM alerts"),
        json!([["shop: rollout s1 was rolled back after its promotion"]])
    );
    assert_eq!(
        server.rows("SELECT count(*), count(DISTINCT suggestion_id) FROM suggestions CROSS JOIN refinement_ledger"),
        json!([[1, 1]])
    );
}

#[test]
fn a_good_canary_widens_and_is_promoted_while_the_next_waits_its_turn() {
    let site =
        site_with(&[("regularization.yaml", "rollout: {settle_seconds: 0, check_seconds: 1, canary_share: 0.2}")]);
    let server = site.serve(&[]);
    let mut events = server.events("?streams=rollouts,configs");
    assert_eq!(server.propose("agent", json!({"model": "tiny"}), "cost")["decision"], "canary");
    assert_eq!(longer(&server)["decision"], "approve");
    server.await_rows(PHASES, json!([["canary"], ["waiting"]]));
    let cheaper = |config: &Value, _| json!({"eval_score": 0.9, "cost_usd": if config["agent"]["model"] == "tiny" { 0.01 } else { 0.03 }});
    assert_has(&server.drive("s1", "watch", cheaper), &["cost $0.0300 → $0.0100"]);

    server.await_rows(PHASES, json!([["watch"], ["even"]]));
    eventually("the next is tried on top of it", || {
        (150..250).contains(&server.served("query", "timeout_ms", json!(6000))).then_some(())
    });
    assert_eq!(server.served("agent", "model", json!("tiny")), 400);
    let until_served = events.by_ref().take_while(|(name, _)| name != "configs");
    let mut phases: Vec<_> =
        until_served.filter(|(_, data)| data["suggestion_id"] == "s1").map(|(_, data)| data["phase"].clone()).collect();
    phases.dedup();
    assert_eq!(phases, ["waiting", "canary", "even", "watch"]);
}

#[test]
fn without_control_agents_return_to_the_promoted_config_and_steps_are_still_counted() {
    let site = site_with(&[]);
    let server = site.serve(&[]);
    server.propose("agent", json!({"model": "tiny"}), "cost");
    let tried = || server.served("agent", "model", json!("tiny"));
    eventually("the canary is served", || (tried() > 0).then_some(()));
    let in_canary = tried();
    assert!((5..50).contains(&in_canary), "{in_canary}");

    // A control that hangs loses its lease, and one that dies loses it at once.
    let mut control = server.control().unwrap();
    for (round, signal) in [Signal::STOP, Signal::KILL].into_iter().enumerate() {
        kill_process(control, signal).unwrap();
        eventually("the split ends", || {
            // Each new control is killed too, so that the gap cannot be missed.
            if let Some(new) = server.control().filter(|_| signal == Signal::KILL) {
                kill_process(new, signal).ok();
            }
            (tried() == 0).then_some(())
        });
        assert_eq!(
            counts(&server.send((0..50).map(|number| fresh(format!("{round}-{number}"), call("ok", 5))))),
            [50, 0, 0]
        );
        assert_eq!(
            server.rows("SELECT count(*), max(phase) FROM steps CROSS JOIN rollouts"),
            json!([[50 * (round + 1), "canary"]])
        );
        if signal == Signal::STOP {
            // On a slow machine its supervisor has replaced it by now.
            kill_process(control, Signal::CONT).ok();
        }
        eventually("the same sessions are tried again", || (tried() == in_canary).then_some(()));
        control = server.control().unwrap();
    }
    let weaker =
        |config: &Value, number| json!({"eval_score": if config["agent"]["model"] == "tiny" { number % 2 } else { 1 }});
    assert_has(&server.drive("s1", "rolled_back", weaker), &["proven worse: score"]);
    assert_eq!(server.rows("SELECT left_out_sessions FROM rollouts"), json!([[0]]));
}

#[test]
fn the_anchors_are_asked_again_before_a_start_and_a_promotion() {
    let freeze = "SELECT 'queue' AS outcome, 'frozen' AS reason FROM suggestion JOIN freezes ON freezes.stage = suggestion.stage";
    let site = site_with(&[("anchors/freeze.sql", freeze), ("tables/freezes.csv", "stage\nstart")]);
    let server = site.serve(&[]);
    longer(&server);
    server.await_rows(
        "SELECT status, reason FROM rollouts",
        json!([["waiting", "queued before its start: freeze: frozen"]]),
    );

    site.write("config/tables/freezes.csv", "stage\npromotion");
    server.drive_until(
        "reason = 'queued before its promotion: freeze: frozen' AND status = 'running'",
        "s1",
        slow_database,
    );
    assert_has(&site.error(&["promote", "s1"]), &["frozen"]);
    site.write("config/tables/freezes.csv", "stage\nnone");
    server.await_rows(PHASES, json!([["watch"]]));
    assert_eq!(server.rows("SELECT count(*) FROM refinement_ledger"), json!([[1]]));
}

#[test]
fn a_queued_suggestion_starts_when_the_budget_returns() {
    let site = site_with(&[]);
    // Spend is booked at the time of the newest step, which is on an earlier day than today.
    site.ingest(crate::site::healthy(0..10));
    for (limit, decision) in [(5000, "approve"), (6000, "queue")] {
        let dear =
            with(suggestion("query", json!({"timeout_ms": limit}), "timeout_rate"), json!({"estimated_cost_usd": 30}));
        assert_eq!(site.json(&["propose", site.write("s.json", dear.to_string())])["decision"], decision);
    }
    site.json(&["reject", "s1"]);
    let server = site.serve(&[]);
    server.await_rows(
        "SELECT id, decision, status FROM suggestions JOIN rollouts ON id = suggestion_id ORDER BY id",
        json!([["s1", "reject", "expired"], ["s2", "approve", "running"]]),
    );
    assert_eq!(server.rows("SELECT today_usd FROM budgets WHERE budget = 'optimization'"), json!([[30.0]]));
}

#[test]
fn nothing_starts_while_a_source_is_behind() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let site = site_with(&[QUICK_REFLECTION]);
    let server = site.serve(&[&format!("kafka://{}/steps", silent.local_addr().unwrap())]);
    assert_eq!(server.get("/healthz")["catching_up"], true);
    server.send((0..30).map(|number| fresh(number, call("Error: timed out", 4000))));
    server.send([fresh("x", json!({"tool_call": {"name": "made_up"}}))]);
    server.propose("agent", json!({"model": "tiny"}), "cost");
    // Alerts go on, so this shows that control has had a round since.
    server.await_rows("SELECT kind FROM alerts", json!([["invented_tool"]]));
    assert_eq!(
        server.rows("SELECT source, phase FROM suggestions LEFT JOIN rollouts ON id = suggestion_id"),
        json!([["http", "waiting"]])
    );
    drop(server);
    site.serve(&[]).await_rows(PHASES, json!([["canary"], ["waiting"]]));
}

#[test]
fn the_regression_suite_goes_first_sized_to_the_traffic() {
    let script = r#"request=$(cat); echo "$request" >> ../requests.jsonl
        case "$request" in *'"tiny"'*) score=0.7 ;; *'"big"'*) exit 3 ;; *) score=0.8 ;; esac
        echo '{"cases": [{"capability": "search", "score": 1}, {"capability": "refunds", "score": '$score'}]}'"#;
    let site = site_with(&[
        ("suite.sh", script),
        ("harness_config.yaml", "suite: {command: [sh, suite.sh], min_cases: 10, max_cases: 110}"),
    ]);
    let server = site.serve(&[]);
    server.send((0..40).map(|number| fresh(number, if number < 10 { call("ok", 5) } else { json!({}) })));
    for model in ["tiny", "big"] {
        server.propose("agent", json!({"model": model}), "cost");
    }
    longer(&server);
    let expected = json!([
        ["rolled_back", "stopped by the regression suite: refunds fell from 0.800 to 0.700, over 1 cases"],
        ["waiting", "the regression suite failed to run: it ended with exit status: 3"],
        ["running", "50% of sessions get the new config"],
    ]);
    server.await_rows("SELECT status, reason FROM rollouts", expected);
    assert_eq!(server.rows("SELECT subject FROM alerts"), json!([["shop: rollout s2 cannot be tested"]]));

    let requests = std::fs::read_to_string(site.path("requests.jsonl")).unwrap();
    let requests = requests.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let asked = requests.map(|request| {
        json!([request["sample_size"], request["config"]["agent"]["model"], request["config"]["query"]["timeout_ms"]])
    });
    let expected = json!([
        [110, "mid", 4000],
        [110, "tiny", 4000],
        [110, "mid", 4000],
        [110, "big", 4000],
        [35, "mid", 4000],
        [35, "mid", 6000]
    ]);
    assert_eq!(Value::from_iter(asked), expected);
}

#[test]
fn an_unrelated_fault_reopens_the_split_and_does_not_undo_a_good_change() {
    let site = site_with(&[]);
    let server = site.serve(&[]);
    longer(&server);
    server.drive("s1", "watch", slow_database);
    server.propose("agent", json!({"model": "tiny"}), "cost");
    server.await_rows(PHASES, json!([["watch"], ["canary"]]));
    let outage = |_: &Value, _| call("Error: no such table", 10);
    server.send((0..400).map(|number| {
        let session = format!("outage-{number}");
        with(fresh(&session, outage(&Value::Null, 0)), json!({"config_version": server.flag(&session)["variant"]}))
    }));
    server.await_rows("SELECT phase, status FROM rollouts", json!([["recheck", "promoted"], ["canary", "running"]]));
    eventually("half get the old config", || {
        (150..250).contains(&server.served("query", "timeout_ms", json!(4000))).then_some(())
    });
    assert_eq!(server.served("agent", "model", json!("tiny")), 0, "the next change waits");

    assert_has(&server.drive("s1", "watch", outage), &["kept after a recheck"]);
    eventually("the next change goes on", || (server.served("agent", "model", json!("tiny")) > 0).then_some(()));
    assert_eq!(server.served("query", "timeout_ms", json!(6000)), 400);
}

#[test]
fn sessions_that_were_exposed_before_a_lease_lapsed_are_weighed_before_it_is_renewed() {
    let site = site_with(&[]);
    let server = site.serve(&[]);
    longer(&server);
    eventually("the split is served", || (server.served("query", "timeout_ms", json!(6000)) > 0).then_some(()));
    let control = server.control().unwrap();
    kill_process(control, Signal::STOP).unwrap();
    let harmed = Vec::from_iter((0..600).map(|number| {
        let flag = server.flag(&number.to_string());
        let score = if flag["metadata"]["promoted"] == true { 0.9 } else { 0.09 };
        // They are sent after the lease has ended, so only their own time tells that they were in the split.
        let timestamp = std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
        let fields = json!({"config_version": flag["variant"], "eval_score": score, "timestamp": timestamp});
        fresh(number, with(call("[1]", 10), fields))
    }));
    // If control was stopped within a transaction, nothing can commit until it is gone.
    kill_process(control, Signal::KILL).unwrap();
    server.send(harmed);
    server
        .await_rows("SELECT status, reason LIKE '%score 0.900 → 0.090%' FROM rollouts", json!([["rolled_back", true]]));
}

#[test]
fn a_scoped_change_is_tried_and_promoted_only_for_its_tenants() {
    let site = site_with(&[]);
    let server = site.serve(&[]);
    let scoped = |scope| {
        server.post("/v1/suggestions", with(suggestion("query", json!({"timeout_ms": 6000}), "no_worse"), scope))
    };
    for (slip, reason) in [
        (json!({"scope": {"tennant": "acme"}}), "tennant"),
        (json!({"scope": {"tenant": []}}), "a name"),
        (json!({"tenant": "acme"}), "no such key"),
    ] {
        assert_has(scoped(slip)["reason"].as_str().unwrap(), &["schema", reason]);
    }
    let id = scoped(json!({"scope": {"tenant": ["acme", "initech"]}}))["id"].as_str().unwrap().to_owned();
    let flag = |session: &str, tenant: &str| {
        server.post("/ofrep/v1/evaluate/flags/shop", json!({"context": {"targetingKey": session, "tenant": tenant}}))
    };
    let longer_for = |tenant| {
        (0..100)
            .filter(|number| flag(&format!("probe-{number}"), tenant)["value"]["query"]["timeout_ms"] == 6000)
            .count()
    };
    eventually("the split is served", || (longer_for("acme") > 30).then_some(()));
    assert_eq!(longer_for("globex"), 0);

    let mut numbers = 0..;
    eventually("it is promoted", || {
        server.send(numbers.by_ref().take(400).map(|number: u32| {
            let tenant = ["acme", "globex"][number as usize % 2];
            fresh(
                number,
                with(
                    call("[1]", 10),
                    json!({"tenant": tenant, "config_version": flag(&number.to_string(), tenant)["variant"]}),
                ),
            )
        }));
        (server.rows(&format!("SELECT status FROM rollouts WHERE suggestion_id = '{id}'")) == json!([["promoted"]]))
            .then_some(())
    });
    drop(server);
    let server = site.serve(&[]);
    let flag = |tenant: &str| {
        server.post("/ofrep/v1/evaluate/flags/shop", json!({"context": {"targetingKey": "a", "tenant": tenant}}))
    };
    assert_eq!(["initech", "globex"].map(|tenant| flag(tenant)["value"]["query"]["timeout_ms"].take()), [6000, 4000]);
    let slow = |tenant| {
        fresh(tenant, with(call("[1]", 5000), json!({"tenant": tenant, "config_version": flag(tenant)["variant"]})))
    };
    server.send(["initech", "globex"].map(slow));
    assert_eq!(server.rows("SELECT tenant FROM steps WHERE failure_class = 'TIMEOUT'"), json!([["globex"]]));
}

#[test]
fn a_proposal_for_a_quiet_agent_says_how_long_it_will_take() {
    let week = || {
        (0..3500).map(|number| {
            with(
                crate::site::step(number, "query", "[1]", 10),
                json!({"timestamp": crate::site::START + number * 173, "eval_score": u8::from(number % 5 > 0)}),
            )
        })
    };
    let site = Site::with_tasks();
    site.ingest(week());
    let file = site.write("s.json", suggestion("agent", json!({"model": "tiny"}), "cost").to_string());
    assert_has(
        &site.text(&["propose", file, "--dry-run"]),
        &["at 500 sessions a day", "about 33.", "deadline is 60.0 days"],
    );
    site.write("config/regularization.yaml", "rollout: {agents: {shop: {deadline_hours: 336}}}");
    let plan = site.json(&["propose", file])["plan"].take();
    assert_eq!([&plan["canary_share"], &plan["deadline_hours"]], [0.25, 336.0]);
    for (slip, problem) in [("{shop: {dedline_hours: 1}}", "dedline_hours"), ("{shopp: {}}", "does not declare")] {
        site.write("config/regularization.yaml", format!("rollout: {{agents: {slip}}}"));
        assert_has(&site.error(&["propose", file]), &[problem]);
    }
}
