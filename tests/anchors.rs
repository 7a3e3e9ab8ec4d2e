//! The data engineer's commands: check, test, backtest, shadow, explain and replay.

use serde_json::{Value, json};

use crate::server::{QUICK_ROLLOUTS, call, suggestion};
use crate::site::{Site, TASKS, assert_has, copy_folder, healthy, step};

const LONG_WAITS: &str = "SELECT 'reject' AS outcome, 'too long' AS reason, new_number FROM changes CROSS JOIN caps
                          WHERE parameter = 'timeout_ms' AND new_number > cap";

fn propose(site: &Site, timeout_ms: u32) -> Value {
    let text = suggestion("query", json!({"timeout_ms": timeout_ms}), "timeout_rate").to_string();
    site.json(&["propose", site.write("suggestion.json", text)])
}

/// What a command that exits with 1 printed.
fn failing(site: &Site, arguments: &[&str]) -> String {
    let output = site.run(arguments);
    assert_eq!(output.status.code(), Some(1), "{arguments:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_built_in_and_the_worked_anchors_pass_their_cases() {
    let site = Site::new(&[]);
    copy_folder(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/worked-anchors/.").as_ref(), &site.path("config"));
    let tested = site.json(&["anchors", "test"]);
    let cases =
        Vec::from_iter(tested["anchors"].as_array().unwrap().iter().map(|one| one["cases"].as_array().unwrap().len()));
    assert!(cases.len() == 11 && cases.iter().all(|count| *count >= 3), "{tested}");
    assert!(!site.path("data").exists());

    // On the real tables too, which the cases replace.
    site.write("config/task_config.yaml", TASKS);
    site.ingest(healthy(0..5));
    assert_eq!(propose(&site, 8000)["decision"], "approve");
}

#[test]
fn a_case_that_fails_shows_what_differs() {
    let site = Site::new(&[
        ("task_config.yaml", TASKS),
        ("anchors/waits.sql", LONG_WAITS),
        ("tables/caps.csv", "cap\n7000\n"),
    ]);
    let test = |case: Value| {
        let defaults =
            json!({"suggestion": {"agent": "shop", "target_module": "query", "parameters": {"timeout_ms": 8000}}});
        site.write("config/anchors/waits.test.yaml", json!({"defaults": defaults, "cases": [case]}).to_string());
        site.run(&["anchors", "test", "waits"])
    };
    assert!(test(json!({"expect": "reject", "rows": [{"new_number": 8000}]})).status.success());
    assert!(test(json!({"expect": "approve", "tables": {"caps": [{"cap": 8000}]}})).status.success());
    assert!(test(json!({"expect": "approve", "tables": {"caps": []}})).status.success());
    for (case, parts) in [
        (
            json!({"name": "long", "expect": "approve"}),
            &["FAILED long", "- verdict: approve", "+ verdict: reject", "+ reason: too long"][..],
        ),
        (
            json!({"expect": "reject", "rows": [{"new_number": 1}]}),
            &["- row: new_number: 1", "+ row: new_number: 8000"],
        ),
        (json!({"expect": "reject", "rows": []}), &["+ row:"]),
        (json!({"expect": "hold", "tables": {"caps": [{"cpa": 1}]}}), &["`caps` has no column `cpa`"]),
        (json!({"expect": "reject", "tables": {"cpas": [{"cap": 1}]}}), &["`cpas`, which the SQL does not read"]),
        (json!({"expect": "reject", "tabels": {}}), &["waits.test.yaml", "tabels", "line 1"]),
        (json!({"name": "bare"}), &["bare needs `expect`"]),
    ] {
        let output = test(case);
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8_lossy(&output.stdout), parts);
    }
    site.write("config/anchors/wiats.test.yaml", "");
    assert_has(&site.error(&["anchors", "test"]), &["wiats.test.yaml belongs to no anchor"]);
}

#[test]
fn a_fault_has_its_file_line_and_column() {
    let site = Site::with_tasks();
    for (sql, fault) in [
        ("-- é\nSELECT 'hold' AS outcome,\n  raeson AS reason FROM changes", "own.sql:3:3: "),
        ("SELECT 'hold' AS outcome, 'r' AS reason\r\nFROM chagnes", "own.sql:2:6: there is no table `chagnes`"),
        ("SELECT 'hold' AS outcome, 'r' AS reason\nWHERE $limit > 1", "own.sql:2:7: there is no parameter $limit"),
        ("SELECT 'hold' AS outcome,\n  nope(1) AS reason", "own.sql:2:3: Invalid function 'nope'"),
        ("SELECT 'hold' AS outcome\nFROM changes WHERE (1 = = 2)", "own.sql:2:25: "),
        ("SELECT 'hold' AS outcome,\n 'open", "own.sql:2:2: "),
        ("SELECT 'hold' AS outcome FROM changes\nWHERE", "own.sql:2:1: "),
        ("\n-- no reason\nSELECT 'hold' AS outcome", "own.sql:3:1: it returns no `reason` column"),
        ("DROP TABLE steps", "own.sql:1:1: an anchor must be one SELECT"),
    ] {
        site.write("config/anchors/own.sql", sql);
        assert_has(&failing(&site, &["anchors", "check"]), &[&format!("anchors/{fault}")]);
    }
    assert_has(&site.ingest(healthy(0..1))["warnings"].to_string(), &["holds every suggestion", "anchors/own.sql:1:1"]);
    site.write("config/anchors/own.sql", "SELECT 'hold' AS outcome, agent AS reason FROM findings");
    assert_eq!(site.json(&["anchors", "check"]), json!({"anchors": 7, "faults": []}));
}

#[test]
fn an_anchor_in_shadow_is_recorded_and_decides_nothing() {
    let site = Site::new(&[
        ("task_config.yaml", TASKS),
        ("anchors/waits.sql", LONG_WAITS),
        ("anchors/broken.sql", "SELECT nope"),
        ("tables/caps.csv", "cap\n7000\n"),
        ("regularization.yaml", "anchors: {waits: shadow, broken: shadow, review: off}"),
    ]);
    let decided = propose(&site, 8000);
    assert_eq!((&decided["decision"], &decided["reason"]), (&json!("approve"), &json!("no anchor objects")));
    let recorded = site.rows("SELECT anchor, outcome FROM verdicts WHERE shadow OR anchor = 'review' ORDER BY 1");
    assert_eq!(recorded, json!([["broken", "hold"], ["waits", "reject"]]));
    assert_eq!(site.json(&["replay", "s1"])["decisions"][0]["decision"], "approve");
    assert_eq!(site.json(&["anchors", "backtest", "waits"])["changed"][0]["would_be"], "reject");
    site.write("config/regularization.yaml", "anchors: {waits: shade}");
    assert_has(&site.error(&["anchors", "check"]), &["true, false or shadow"]);
}

#[test]
fn a_backtest_tells_what_would_have_changed_and_how_that_turned_out() {
    let site = Site::new(&[("task_config.yaml", TASKS), QUICK_ROLLOUTS]);
    let server = site.serve(&[]);
    let times_out_under = |limit: u64| {
        move |config: &Value, _| match config["query"]["timeout_ms"].as_u64() {
            Some(timeout_ms) if timeout_ms < limit || timeout_ms == 8500 => call("Error: timed out", 100),
            _ => call("[1]", 100),
        }
    };
    for (id, timeout_ms, phase) in [("s1", 8000, "watch"), ("s2", 8500, "rolled_back")] {
        server.propose("query", json!({"timeout_ms": timeout_ms}), "timeout_rate");
        server.drive(id, phase, times_out_under(8000));
    }
    server.propose("query", json!({"timeout_ms": 8100, "max_retries": 2, "pool": 3, "verbs": []}), "cost");
    drop(server);
    let explained = site.json(&["explain", "s1"]);
    let stages = Value::from_iter(explained["decisions"].as_array().unwrap().iter().map(|past| past["stage"].clone()));
    assert_eq!((stages, &explained["is_in_force"]), (json!(["proposal", "start", "promotion"]), &json!(true)));
    assert_has(&site.text(&["explain", "s2"]), &["timeout_ms 8000 → 8500", "Its rollout: rolled_back", "proven worse"]);

    let before = site.rows("SELECT count(*) FROM journal");
    let changed = |arguments: &[&str]| {
        let found = site.json(&[&["anchors", "backtest"], arguments].concat());
        let gist = |one: &Value| json!([one["id"], one["was"], one["would_be"], one["effect"]]);
        Value::from_iter(found["changed"].as_array().unwrap().iter().map(gist))
    };
    assert_eq!(changed(&[]), json!([]));
    site.write("config/tables/caps.csv", "cap\n7000\n");
    let stopped = json!([["s1", "approve", "reject", "stops_gain"], ["s2", "approve", "reject", "stops_harm"]]);
    assert_eq!(changed(&[site.write("draft.sql", LONG_WAITS)]), stopped);
    assert_eq!(changed(&["draft.sql", "--since", "2999-01-01"]), json!([]));
    site.write("config/regularization.yaml", "simplicity: {max_parameters: 4}");
    assert_eq!(changed(&[]), json!([["s3", "reject", "canary", "lets_through"]]));
    // It sees the history of the time: there was none at the first proposal.
    let early = "SELECT 'queue' AS outcome, 'too soon' AS reason FROM steps HAVING count(*) = 0";
    assert_eq!(changed(&[site.write("early.sql", early)]), json!([["s1", "approve", "queue", "stops_gain"]]));
    assert_eq!(site.rows("SELECT count(*) FROM journal"), before);
}

#[test]
fn a_replay_gives_the_same_verdicts_after_more_data_compaction_and_edits() {
    // The edge of this range falls within panes that compaction widens.
    let counts = "SELECT 'canary' AS outcome, concat(sum(steps), ' in panes') AS reason FROM panes
                  WHERE start >= now() - INTERVAL '11 minutes'
                  UNION ALL SELECT 'canary', concat(count(*), ' steps under ', max(cap), ' and ', $own) FROM steps CROSS JOIN caps
                  UNION ALL SELECT 'canary', concat('$', sum(cost_usd)) FROM cost_ledger";
    let price = |usd| format!("tools: {{query: [{{from: 2020-01-01, per_call: {usd}}}]}}");
    let site = Site::new(&[
        ("task_config.yaml", TASKS),
        ("anchors/counts.sql", counts),
        ("tables/caps.csv", "cap\n7000\n"),
        ("regularization.yaml", "thresholds: {own: 1}"),
        ("prices.yaml", &price(1)),
    ]);
    let read_from = |minute: i64| site.ingest(healthy(200 * minute..200 * (minute + 1)));
    (0..6).for_each(|part| drop(read_from(part)));
    let decided = propose(&site, 1000);
    assert_has(&decided["reason"].to_string(), &["1200 steps under 7000 and 1", "$1200", "would time out"]);

    (6..24).for_each(|part| drop(read_from(part)));
    site.ingest((0..50).map(|number| step(number, "query", "late", 3900)));
    site.json(&["compact", "--all"]);
    assert_eq!(site.one("SELECT count(*) FROM call_panes WHERE to_unixtime(start) % 600 <> 0 AND commit_id < 3"), 0);
    site.write("config/anchors/counts.sql", "SELECT 'reject' AS outcome, 'new' AS reason");
    site.write("config/tables/caps.csv", "cap\n1\n");
    site.write("config/prices.yaml", price(2));
    site.write("config/task_config.yaml", "agents: {}");
    site.write("config/regularization.yaml", "not: [valid");
    let replayed = site.json(&["replay", "s1"]);
    let (again, before) = (&replayed["decisions"][0]["verdicts"], &decided["verdicts"]);
    assert_eq!((&replayed["same"], &again[6]), (&json!(true), &before[6]));
    assert_has(&again[1]["reason"].to_string(), &["1200 steps under 7000 and 1", "$1200", "300 in panes"]);
    assert_has(&site.text(&["explain", "s1"]), &["anchors/counts.sql, as it was", "11 minutes", "evidence of utility"]);
    assert_has(&site.error(&["replay", "s9"]), &["no suggestion `s9`"]);
}

#[test]
fn a_replay_that_differs_exits_with_1() {
    let fickle = "SELECT 'canary' AS outcome, uuid() AS reason";
    let site = Site::new(&[("task_config.yaml", TASKS), ("anchors/fickle.sql", fickle)]);
    propose(&site, 8000);
    assert_has(&failing(&site, &["replay", "s1"]), &["recorded instead", "fickle", "differs"]);
}
