//! `formats/N` is a data folder as format N was written, with its config and what its tables held.
//! Every later release must open each of them whole. They are never changed.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rrsi_store::catalog::FORMAT_VERSION;
use serde_json::{Map, Value, json};

use crate::broker::Broker;
use crate::kafka::{plain_producer, send};
use crate::lessons::lesson;
use crate::server::{QUICK_ROLLOUTS, call, fresh, suggestion};
use crate::site::{START, Site, TASKS, assert_has, copy_folder, counts, healthy, lines, step, with};
use crate::spans;

#[rustfmt::skip]
const TABLES: [&str; 28] = [
    "steps", "scores", "sessions", "rejected", "rejection_counts", "tool_health", "cost_ledger", "drift", "findings",
    "boundary_violations", "suggestions", "verdicts", "verdict_history", "rollouts", "promotions", "config_history",
    "refinement_ledger", "alerts", "escalations", "journal", "gaps", "panes", "load_by_minute", "lessons", "memories",
    "episodes", "evaluators", "model_scores",
];
const RULES: &str = "boundary: {rules: [{name: advice, match: [buy now], reply: I cannot say.}]}";

fn sample(version: i64) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/formats/{version}"))
}

/// With only the columns that `like` has, since later releases may add some.
fn sorted_rows(site: &Site, table: &str, like: Option<&Value>) -> Value {
    let mut rows: Vec<Map<String, Value>> =
        serde_json::from_value(site.sql(&format!("SELECT * FROM {table}"))).unwrap();
    rows.iter_mut().for_each(|row| row.retain(|column, _| like.is_none_or(|like| like.get(column).is_some())));
    rows.sort_by_key(|row| json!(std::collections::BTreeMap::from_iter(row)).to_string());
    json!(rows)
}

/// Between them they have every field, class and kind of file.
fn records() -> Vec<Value> {
    let full = json!({
        "capability": "reasoning", "tenant": "t", "model": "mid", "config_version": "v", "task": {"q": 1}, "final_output": "Buy now!",
        "eval_score": 0.5, "input_tokens": 9, "cache_read_tokens": 2, "cache_write_tokens": 3, "output_tokens": 4, "own": [1],
    });
    let outputs = ["Error: timed out", "KeyError: 7", ""].into_iter().cycle();
    let failures = (10..25)
        .zip(outputs)
        .map(|(number, output)| with(step(number, "charge", output, 6000), json!({"cost_usd": 0.1})));
    let model_call = json!({
        "session_id": "s25", "step_id": 1, "timestamp": START, "model": "mid", "environment": "staging", "release": "1",
        "user": "u", "provider": "p",
        "model_call": {"duration_ms": 9, "first_token_ms": 2, "error": "429", "finish_reason": "error", "response_id": "r"},
    });
    let others = [
        model_call,
        with(step(9, "query", "é", 1), full),
        json!({"session_id": "s1", "eval_score": 1, "timestamp": START}),
    ];
    healthy(0..6).chain(failures).chain(others).collect()
}

fn untimed() -> Value {
    fresh("untimed", call("ok", 1))
}

/// A lesson, an evaluator with a score of its own, and a memory.
fn learn(site: &Site) {
    let scored = |number: i64| fresh(number, json!({"agent": "other", "eval_score": number % 2}));
    site.ingest((100..140).map(scored).chain([fresh("unscored", json!({"agent": "other"}))]));
    site.json(&["lessons", "propose", site.write("lesson.json", lesson("It rains", "Stay in").to_string())]);
    for command in ["approve l1 --by operator", "evaluator fit --agent other --by operator", "evaluator score"] {
        site.json(&Vec::from_iter(command.split(' ')));
    }
    site.ingest([with(fresh("recalled", call("ok", 1)), json!({"task": "Go"}))]);
    site.json(&["remember"]);
}

fn write_sample(to: &Path) {
    let regularization = format!("{}\n{RULES}", QUICK_ROLLOUTS.1);
    let prices = "models: {mid: [{from: 2026-01-01, input: 3, cache_read: 0.3, cache_write: 3.75, output: 15}]}";
    let site = Site::new(&[("task_config.yaml", TASKS), (QUICK_ROLLOUTS.0, &regularization), ("prices.yaml", prices)]);
    site.configure(json!({"otlp": {"wait_seconds": 3600}}));
    site.ingest(records().into_iter().chain([json!({"broken": true})]));
    site.json(&["compact", "--all"]);
    let broker = Broker::start();
    let topic = broker.create_topic("steps", 1);
    site.counts(&topic);
    send(&plain_producer(&broker), "steps", 0, healthy(30..34));
    broker.delete_before("steps", 0, 2);
    site.json(&["ingest", &topic, "--accept-gaps"]);

    learn(&site);

    let server = site.serve(&[]);
    server.send([untimed()]);
    server.export(&[&spans::run(1)[..], &spans::run(2)[..4]].concat());
    for number in 40..50 {
        server.send(healthy(number..number + 1));
    }
    server.await_rows("SELECT count(*) < 10 FROM files WHERE kind = 'ledger_panes'", json!([[true]]));
    let id = server.propose("query", json!({"timeout_ms": 8000}), "timeout_rate")["id"].take();
    server.await_rows(
        &format!("SELECT status FROM rollouts WHERE suggestion_id = '{}'", id.as_str().unwrap()),
        json!([["running"]]),
    );
    let in_its_arm =
        |id: String| with(fresh(&id, call("ok", 1)), json!({"config_version": server.flag(&id)["variant"]}));
    server.send((0..20).map(|number| in_its_arm(format!("arm{number}"))));
    server.await_rows("SELECT count(*) > 0 FROM files WHERE kind = 'arm_panes'", json!([[true]]));
    site.json(&["promote", id.as_str().unwrap(), "--by", "operator"]);
    server.post("/v1/suggestions", suggestion("agent", json!({"note": "Be brief."}), "score"));
    (0..3).for_each(|_| drop(server.propose("query", json!({"timeout_ms": 99_000}), "cost")));
    server.await_rows("SELECT count(*) FROM escalations", json!([[1]]));
    drop(server);
    site.json(&["reset-baseline", "shop", "reasoning", "--by", "operator"]);
    site.json(&["compact"]);

    let tables = Map::from_iter(TABLES.map(|table| (table.to_owned(), sorted_rows(&site, table, None))));
    tables.iter().for_each(|(name, rows)| assert!(rows.get(0).is_some(), "{name} is empty"));
    site.catalog().execute_batch("VACUUM").unwrap();
    let is_transient =
        |path: &PathBuf| path.ends_with("ballast") || path.extension().is_some_and(|extension| extension == "lock");
    site.files_in("data").into_keys().filter(is_transient).for_each(|path| std::fs::remove_file(path).unwrap());
    std::fs::create_dir_all(to).unwrap();
    ["data", "config"].into_iter().for_each(|folder| copy_folder(&site.path(folder), to));
    std::fs::write(to.join("tables.jsonl"), lines(tables.into_iter().map(|(name, rows)| json!([name, rows])))).unwrap();
    std::fs::write(to.join("records.jsonl"), lines(records().into_iter().chain([untimed()]))).unwrap();
}

#[test]
fn a_folder_of_every_format_opens_whole_and_takes_more() {
    if !sample(FORMAT_VERSION).exists() {
        write_sample(&sample(FORMAT_VERSION));
        panic!("format {FORMAT_VERSION} had no sample, and now has one in tests/formats; commit it");
    }
    for sample in sample(FORMAT_VERSION).parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let site = Site::new(&[]);
        ["data", "config", "records.jsonl"]
            .into_iter()
            .for_each(|part| copy_folder(&sample.join(part), &site.path("")));
        for line in std::fs::read_to_string(sample.join("tables.jsonl")).unwrap().lines() {
            // Findings start at a whole hour, where format 7 had them start at any ten minutes.
            let line = line.replace(r#""since":"2026-09-21T14:10:00Z""#, r#""since":"2026-09-21T14:00:00Z""#);
            let (table, rows): (String, Value) = serde_json::from_str(&line).unwrap();
            assert_eq!(sorted_rows(&site, &table, Some(&rows[0])), rows, "{table} of {}", sample.display());
        }
        let stored = site.json(&["verify"])["records"].as_u64().unwrap();

        // These read the positions, traces, fingerprints, panes, summaries and journal entries.
        let resent = std::fs::read_to_string(site.path("records.jsonl")).unwrap().lines().count() as u64;
        let server = site.serve(&[]);
        server.export(&[&spans::run(1)[..], &spans::run(2)[4..]].concat());
        assert_eq!(server.rows(&format!("{} WHERE extra LIKE '%span_id%'", spans::TOTALS))[0][2], 6);
        assert_eq!(
            server.rows("SELECT sum(input_tokens) FROM sessions WHERE session_id LIKE 'chat-%'"),
            json!([[200]])
        );
        drop(server);
        assert_eq!(site.counts("records.jsonl"), [0, resent, 0]);
        let server = site.serve(&[]);
        assert_eq!(server.flag("a")["value"]["query"]["timeout_ms"], 8000);
        assert_eq!(counts(&server.send([json!({"session_id": "s1", "eval_score": 0})])), [1, 0, 0]);
        assert_eq!(server.rows("SELECT sum(sessions) FROM score_panes WHERE agent = 'shop'"), json!([[2]]));
        let entries =
            server.rows("SELECT count(*) FROM journal WHERE kind IN ('decision', 'rollout', 'promotion', 'alert')");
        let entries = entries[0][0].as_u64().unwrap() as usize;
        assert_eq!(server.events("?streams=decisions,rollouts,configs,alerts&after=0").take(entries).count(), entries);
        assert_eq!(site.json(&["rollback", "shop"])["values"]["query"]["timeout_ms"], 4000);
        drop(server);
        site.json(&["compact", "--all"]);
        assert_eq!(site.json(&["verify"])["records"], stored + 5);
    }
}

#[test]
fn a_folder_of_a_newer_format_is_refused_untouched() {
    let site = Site::new(&[]);
    site.ingest(healthy(0..5));
    site.json(&["backup", "backup"]);
    site.catalog().pragma_update(None, "user_version", 99).unwrap();
    rusqlite::Connection::open(site.path("backup/backup.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    site.write("s.json", "{}");
    let before = site.files_in("");
    let on_data = "ingest steps.jsonl|serve --listen 127.0.0.1:0|sql SELECT(1)|export SELECT(1) out.csv|propose s.json|rollback shop";
    for command in on_data.split('|').chain("compact --moved|verify|backup new|repair --drop|verify backup".split('|'))
    {
        assert_has(&site.error(&Vec::from_iter(command.split(' '))), &["data format 99", "upgrade"]);
    }
    let elsewhere = Site::new(&[]);
    assert_has(&elsewhere.error(&["restore", site.path("backup").to_str().unwrap()]), &["data format 99"]);
    assert!(site.files_in("") == before && !elsewhere.path("data").exists());
}

fn copy_of_format_7() -> Site {
    let site = Site::new(&[]);
    ["data", "config"].into_iter().for_each(|part| copy_folder(&sample(7).join(part), &site.path("")));
    site
}

fn format_of(site: &Site) -> i64 {
    site.catalog().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

const OUTCOMES: &str = "SELECT count(succeeded), count(*) FILTER (WHERE NOT failure_free), count(*) FILTER (WHERE NOT succeeded) FROM sessions";

#[test]
fn format_7_can_be_backed_up_as_it_is_and_gains_outcomes_when_it_is_upgraded() {
    let site = copy_of_format_7();
    site.json(&["backup", "backup"]);
    assert_eq!((site.json(&["verify"])["problems"].take(), format_of(&site)), (json!([]), 7));
    let upgrade = site.run(&["sql", "SELECT 1"]);
    assert_has(&String::from_utf8_lossy(&upgrade.stderr), &["from data format 7 to 8", "100% read"]);
    // Sixteen sessions end in a failed call, and 21 scored low.
    let expected = json!([[site.one("SELECT count(DISTINCT session_id) FROM steps"), 16, 37]]);
    assert_eq!((site.rows(OUTCOMES), format_of(&site)), (expected.clone(), FORMAT_VERSION));
    assert_has(&site.text(&["replay", "s1"]), &["Every verdict is the same"]);

    let restored = Site::new(&[]);
    restored.json(&["restore", site.path("backup").to_str().unwrap()]);
    assert_eq!(restored.rows(OUTCOMES), expected);
}

#[test]
fn an_upgrade_that_fails_or_is_killed_leaves_the_folder_whole() {
    let expected = copy_of_format_7().rows(OUTCOMES);
    let site = copy_of_format_7();
    // The new files are written, and then the transaction that would list them fails.
    site.catalog()
        .execute_batch("CREATE TRIGGER stop BEFORE INSERT ON files BEGIN SELECT RAISE(ABORT, 'a fault'); END")
        .unwrap();
    assert_has(&site.error(&["sql", "SELECT 1"]), &["was not upgraded", "a fault"]);
    let found = site.json(&["verify"]);
    assert_eq!((format_of(&site), &found["problems"], &found["uncommitted_files"]), (7, &json!([]), &json!(3)));
    site.catalog().execute_batch("DROP TRIGGER stop").unwrap();

    for wait_ms in (0..).map(|round| 2 * round).take_while(|_| format_of(&site) == 7) {
        let mut upgrade =
            site.command(&["sql", "SELECT 1"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(upgrade.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(wait_ms * wait_ms));
        upgrade.kill().and_then(|()| upgrade.wait()).unwrap();
        assert_eq!(site.json(&["verify"])["problems"], json!([]));
    }
    assert_eq!(site.rows(OUTCOMES), expected);
    site.json(&["compact"]);
    assert_eq!(site.json(&["verify"])["uncommitted_files"], 0);
}
