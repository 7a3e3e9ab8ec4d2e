//! The user's own views: live, as tables, and as streams.

use std::process::Command;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rrsi_config::Config;
use rrsi_decisions::query::{Query, Sql};
use rrsi_operators::live::Live;
use rrsi_operators::own_views::OwnView;
use rrsi_sql::Runner;
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;
use serde_json::{Map, Value, json};

use crate::dataflow::{CRAMPED, Running, SHAPES};
use crate::server::{Server, eventually, fresh};
use crate::site::{START, Site, assert_has, healthy, with};
use crate::view_generator::{self, CUSTOMERS};

const PRICES: &str = "models: {small: [{from: 2020-01-01, input: 0.3, output: 1.1}]}";
const REFUNDS: &str = "SELECT tier, count(*) AS refunds, sum(json_get_int(input, 'cents')) AS cents
                       FROM steps JOIN customers USING (tenant) WHERE tool = 'refund' GROUP BY tier";

/// In order, and with floats to nine digits.
fn comparable(rows: Vec<Map<String, Value>>) -> Vec<String> {
    let cell = |(column, value): (&String, &Value)| match value.as_f64().filter(|_| value.is_f64()) {
        Some(number) => format!("{column}={number:.8e} "),
        None => format!("{column}={value} "),
    };
    let mut lines = Vec::from_iter(rows.iter().map(|row| String::from_iter(row.iter().map(cell))));
    lines.sort();
    lines
}

fn own_views(live: &Live) -> &[OwnView] {
    &live.own.get().unwrap().all
}

fn live_rows(view: &OwnView) -> Vec<Map<String, Value>> {
    assert_eq!(view.failure(), None);
    view.program.rows_as_json(&Vec::from_iter(view.rows.read().values())).unwrap()
}

/// Each seed picks views and a disorder. Some views are there from the start, and each run adds more that must be
/// filled, with its own processes, workers and memory.
#[test]
fn generated_views_equal_the_batch_answer_under_disorder_resends_restarts_and_processes() {
    for seed in 0..6 {
        let random = &mut StdRng::seed_from_u64(seed);
        let site = Site::new(&[("prices.yaml", PRICES), ("tables/customers.csv", CUSTOMERS)]);
        let records = view_generator::records(150, random);
        let mut views = Vec::new();
        let mut last = None;
        for (run, part) in records.chunks(records.len().div_ceil(3)).enumerate() {
            views.extend(view_generator::views(3, &format!("run{run}_"), random));
            views.iter().for_each(|view| _ = site.write(&format!("config/views/{}.sql", view.name), &view.sql));
            let running =
                Running::start(&site, [CRAMPED, ""].choose(random).unwrap(), *SHAPES.choose(random).unwrap(), 20_000);
            part.chunks(random.random_range(5..60)).for_each(|chunk| running.send(chunk.join("\n")));
            running.wait_until(|live| own_views(live).iter().all(|view| view.is_shown() || view.failure().is_some()));
            last = Some(running.finish());
        }
        let live = last.unwrap();
        let folder = Folder::new(site.path("data"));
        let catalog = Catalog::open_to_read(&folder).unwrap();
        let config = Config::parse(&rrsi_config::folder::read(Some(&site.path("config")), &[]).unwrap()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_rrsi"));
        command.arg("query-runner");
        let mut runner = Runner::new(command, folder, Arc::new(config));
        let mut ask = |sql: &str| runner.ask(&Query::new(sql, catalog.snapshot().unwrap())).expect(sql).rows;
        for view in views {
            let about = format!("seed {seed}, {}: {}", view.name, view.as_query);
            let expected = comparable(ask(&view.as_query));
            let kept = own_views(&live).iter().find(|kept| kept.definition().name == view.name);
            let kept = kept.unwrap_or_else(|| panic!("{about}\n{}", site.text(&["views"])));
            assert_eq!(comparable(live_rows(kept)), expected, "live, {about}");
            assert_eq!(comparable(ask(&format!("SELECT * FROM {}", view.name))), expected, "as a table, {about}");
        }
        assert!(catalog.manifest().kept_views().unwrap().iter().all(|kept| kept.filled_commit.is_some()));
    }
}

fn refund(session: i64, tenant: &str, cents: i64) -> Value {
    let call = json!({"name": "refund", "input": {"cents": cents}, "output": "done"});
    fresh(session, json!({"tenant": tenant, "tool_call": call, "timestamp": START + session}))
}

#[track_caller]
fn await_live(server: &Server<'_>, view: &str, expected: Value) {
    eventually(&format!("{view} is {expected}"), || {
        (server.get(&format!("/v1/live/{view}")) == expected).then_some(())
    });
}

fn states(site: &Site) -> Map<String, Value> {
    let listed = site.json(&["views"]);
    let entry = |one: &Value| (one["view"].as_str().unwrap().to_owned(), json!([one["state"], one["reason"]]));
    listed.as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn a_new_or_edited_view_fills_itself_and_is_a_route_a_stream_and_a_table() {
    let site = Site::new(&[("tables/customers.csv", "tenant,tier\n1001,gold\n1002,basic\n")]);
    site.ingest([refund(1, "1001", 500), refund(2, "1002", 70), refund(3, "unknown", 9)]);
    site.write("config/views/refunds.sql", REFUNDS);
    assert_eq!(states(&site)["refunds"][0], "filling");
    assert_eq!(site.rows("SELECT sum(cents) FROM refunds"), json!([[570]]));

    let server = site.serve(&[]);
    let basic = json!({"tier": "basic", "refunds": 1, "cents": 70});
    await_live(&server, "refunds", json!([basic, {"tier": "gold", "refunds": 1, "cents": 500}]));
    let mut events = server.events("?streams=refunds");
    assert_eq!(events.nth(1).unwrap(), ("refunds".into(), json!({"tier": "gold", "refunds": 1, "cents": 500})));
    server.send([refund(1, "1001", 500), refund(4, "1001", 1)]);
    assert_eq!(events.next().unwrap().1, json!({"tier": "gold", "refunds": 2, "cents": 501}));
    assert_eq!(states(&site)["refunds"][0], "live");
    let plan = server.rows("EXPLAIN SELECT * FROM refunds").to_string();
    assert!(!plan.contains("records"), "a query reads the panes, and not the steps: {plan}");

    site.write("config/tables/customers.csv", "tenant,tier\n1001,basic\n1002,basic\n");
    let moved = [json!({"tier": "basic", "refunds": 3, "cents": 571}), json!({"tier": "gold", "removed": true})];
    assert_eq!(Vec::from_iter(events.by_ref().take(2).map(|(_, row)| row)), moved);
    drop(events);
    drop(server);
    site.text(&["compact", "--all"]);
    site.ingest([refund(5, "1002", 29)]);
    assert_eq!(states(&site)["refunds"][0], "live");
    assert_eq!(site.rows("SELECT * FROM refunds"), json!([["basic", 4, 600]]));
    await_live(&site.serve(&[]), "refunds", json!([{"tier": "basic", "refunds": 4, "cents": 600}]));
}

#[test]
fn rows_leave_a_rolling_period_when_traffic_stops() {
    let recent = "SELECT tool, count(*) AS calls, max(duration_ms) AS slowest FROM steps WHERE ts > now() - INTERVAL '6 seconds' GROUP BY tool";
    let share = "SELECT 100 * count(*) FILTER (WHERE errored) / count(*) AS percent FROM steps WHERE ts > now() - INTERVAL '6 seconds'";
    let site = Site::new(&[("views/recent.sql", recent), ("views/share.sql", share)]);
    let server = site.serve(&[]);
    await_live(&server, "recent", json!([]));
    let mut events = server.events("?streams=recent");
    server.send([fresh(1, crate::server::call("[1]", 30))]);
    assert_eq!(events.next().unwrap().1, json!({"tool": "query", "calls": 1, "slowest": 30.0}));
    assert_eq!(events.next().unwrap().1, json!({"tool": "query", "removed": true}));
    await_live(&server, "share", json!([]));
    assert_eq!(server.rows("SELECT count(*) FROM recent"), json!([[0]]));
}

#[test]
fn a_view_that_errs_or_passes_its_budget_fails_alone_and_visibly() {
    let site = Site::new(&[
        ("harness_config.yaml", "views: {max_keys: 20}"),
        ("views/calls.sql", "SELECT count(*) AS calls FROM steps"),
        ("views/by_session.sql", "SELECT session_id, count(*) FROM steps GROUP BY session_id"),
        ("views/numbers.sql", "SELECT sum(CAST(output AS INT)) FROM steps"),
    ]);
    let server = site.serve(&[]);
    let mut events = server.events("?streams=numbers").map(|(name, _)| name);
    server.send(healthy(0..30));
    server.await_problem("views", "views/by_session.sql has failed: it passed its budget of 20 keys");
    server.await_problem("views", "views/numbers.sql has failed");
    assert!(events.any(|name| name == "failure"));
    let (status, answer) = server.request("GET", "/v1/live/numbers", &[], "");
    assert_eq!(status, 409);
    assert_has(&answer.to_string(), &["Cannot cast string '[1]'"]);

    server.send(healthy(30..40));
    await_live(&server, "calls", json!([{"calls": 40}]));
    assert_eq!(server.rows("SELECT count(*) FROM by_session"), json!([[40]]), "a query then reads the steps");
    assert_eq!(Vec::from_iter(states(&site).values().map(|state| state[0].clone())), ["failed", "live", "failed"]);
}

#[test]
fn any_other_select_is_an_ordinary_view_and_the_list_says_why() {
    let views = [
        ("slow", "SELECT * FROM steps WHERE duration_ms > 2000", "no GROUP BY"),
        ("top", "SELECT tool, count(*) AS n FROM steps GROUP BY tool ORDER BY n DESC LIMIT 3", "LIMIT"),
        ("middle", "SELECT median(duration_ms) FROM steps", "median"),
        ("today", "SELECT count(*) FROM steps WHERE CAST(ts AS DATE) = CAST(now() AS DATE)", "now()"),
        ("the_day", "SELECT count(*) FROM steps WHERE ts >= $day_since", "changes with the time"),
        ("dear", "SELECT max(cost_usd) FROM sessions", "corrected price"),
        ("pairs", "SELECT count(*) FROM steps JOIN sessions USING (session_id)", "both sides"),
        ("health", "SELECT max(p95_ms) FROM tool_health", "`tool_health`"),
        ("padded", "SELECT max(repeat(tool, 2)) FROM steps", "any size"),
    ];
    let site = Site::new(&[
        ("views/slow_calls.sql", "SELECT count(*) AS calls FROM slow"),
        ("views/circle.sql", "SELECT * FROM circle"),
    ]);
    views.iter().for_each(|(name, sql, _)| _ = site.write(&format!("config/views/{name}.sql"), sql));
    site.ingest(healthy(0..30));
    let states = states(&site);
    for (name, _, reason) in views {
        assert_eq!(states[name][0], "ordinary", "{name}");
        assert_has(states[name][1].as_str().unwrap(), &[reason]);
    }
    assert_eq!(states["slow_calls"][0], "live");
    assert_eq!(site.rows("SELECT calls, n FROM slow_calls, top"), json!([[10, 30]]));
    assert_has(&site.error(&["sql", "SELECT * FROM circle"]), &["views/circle.sql", "it reads itself"]);
    assert_has(&site.text(&["sql", "SHOW TABLES"]), &["slow_calls"]);
    site.write("config/views/steps.sql", "SELECT 1");
    assert_has(&site.error(&["views"]), &["views/steps.sql", "built-in table"]);
}

#[test]
fn a_decision_that_read_a_live_view_replays_after_the_view_has_changed() {
    let anchor = "SELECT 'reject' AS outcome, concat(calls, ' calls') AS reason FROM traffic";
    let site = Site::new(&[
        ("task_config.yaml", crate::site::TASKS),
        ("anchors/busy.sql", anchor),
        ("views/traffic.sql", "SELECT count(*) AS calls FROM steps"),
    ]);
    site.ingest(healthy(0..30));
    let suggestion = crate::server::suggestion("query", json!({"timeout_ms": 6000}), "latency");
    assert_has(&site.json(&["propose", site.write("s.json", suggestion.to_string())]).to_string(), &["30 calls"]);
    site.write("config/views/traffic.sql", "SELECT 2 * count(*) AS calls FROM steps");
    site.ingest(healthy(30..50).map(|step| with(step, json!({"tenant": "late"}))));
    site.text(&["compact", "--all"]);
    assert_has(&site.json(&["replay", "s1"]).to_string(), &["30 calls"]);
}

#[test]
fn json_operators_bind_as_in_postgresql() {
    let query = r#"SELECT j->>'a' = 'x' AND j->'b'->>0 IS NOT NULL, j->'b', (j->>'n')::INT + 1, upper(j->>'a'), json_get_float(j, 'n')
                   FROM (SELECT '{"a": "x", "b": [1], "n": 2}' AS j) WHERE j->>'a' <> 'y' AND j->>'a' IN ('x') AND j->>'a' LIKE 'x'"#;
    assert_eq!(Site::new(&[]).rows(query), json!([[true, "[1]", 3, "X", 2.0]]));
}
