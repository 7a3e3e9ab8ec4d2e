//! Merging files changes no answer, at the present or as a decision saw it.

use std::process::Command;
use std::sync::Arc;

use rrsi_decisions::query::{Answer, Query, QueryError, Snapshot, Sql};
use rrsi_sql::Runner;
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;
use rrsi_store::compaction::Compactor;
use rrsi_store::folder::Folder;
use serde_json::{Value, json};

use crate::server::{call, eventually, fresh, unix_now};
use crate::site::{START, Site, assert_has, counts, lines, with};

/// Sessions and fingerprints leave memory at once, so they are looked up in files that get merged.
const CRAMPED: (&str, &str) = ("harness_config.yaml", "memory: {fingerprints: 4, sessions: 4}");
const QUERIES: [&str; 6] = [
    "SELECT * FROM tool_health ORDER BY period, tool",
    "SELECT * FROM cost_ledger ORDER BY \"day\", tenant, tool",
    "SELECT * FROM drift",
    "SELECT * FROM steps ORDER BY arrival",
    "SELECT tool, steps, sessions FROM findings ORDER BY tool",
    "SELECT * FROM rejected ORDER BY raw",
];

/// Ten sessions, a new score with no time of its own for an older session, and a bad record.
fn round(number: i64, began: i64) -> Vec<Value> {
    let steps = (0..10).map(|session| {
        let (output, timestamp) = (if session % 3 == 0 { "Error: no" } else { "ok" }, began + 100 * number + session);
        let fields =
            json!({"timestamp": timestamp, "tenant": format!("t{}", session % 2), "cost_usd": 0.01, "eval_score": 0.5});
        fresh(format!("{number}-{session}"), with(call(output, 10 * session as u64), fields))
    });
    let rescored = json!({"session_id": format!("{}-1", number / 3), "eval_score": number as f64 / 100.0});
    steps.chain([rescored, json!({"broken": number})]).collect()
}

struct Store {
    folder: Folder,
    runner: Runner,
}

impl Store {
    fn of(site: &Site) -> Self {
        let (folder, mut command) = (Folder::new(site.path("data")), Command::new(env!("CARGO_BIN_EXE_rrsi")));
        command.arg("query-runner");
        Self { runner: Runner::new(command, folder.clone(), Arc::default()), folder }
    }

    fn snapshot(&self) -> Snapshot {
        Catalog::open_to_read(&self.folder).unwrap().snapshot().unwrap()
    }

    fn answers(&mut self, snapshot: Snapshot) -> Result<Vec<Answer>, QueryError> {
        QUERIES.iter().map(|sql| self.runner.ask(&Query::new(*sql, snapshot))).collect()
    }

    fn number(&self, query: &str) -> i64 {
        let catalog = rusqlite::Connection::open(self.folder.path().join("catalog.sqlite")).unwrap();
        catalog.query_row(query, [], |row| row.get(0)).unwrap()
    }
}

#[test]
fn a_server_merges_under_its_own_lookups_and_under_a_running_query() {
    let (site, began) = (Site::new(&[CRAMPED]), unix_now() - 4000);
    let (server, mut store) = (site.serve(&["--workers", "1"]), Store::of(&site));
    let send = |numbers: std::ops::Range<i64>| {
        numbers.for_each(|number| assert_eq!(counts(&server.send(round(number, began))), [11, 0, 1]))
    };
    send(0..5);
    let early = store.snapshot();
    let answers = store.answers(early).unwrap();
    for merges in 1..=3 {
        send(10 * merges - 5..10 * merges + 5);
        eventually("all kinds are merged", || {
            (store.number("SELECT count(*) FROM files WHERE level = 1 AND kind <> 'sampled_records'") == 10 * merges)
                .then_some(())
        });
    }
    assert_eq!(store.answers(early), Ok(answers));

    drop(server);
    let server = site.serve(&["--workers", "2"]);
    assert_eq!(counts(&server.send((0..36).flat_map(|number| round(number, began)))), [11, 35 * 11, 36]);
    let [from_panes, from_records] =
        ["SELECT sessions, round(recent, 6) FROM drift", "SELECT count(*), round(avg(score), 6) FROM sessions"];
    assert_eq!(server.rows(from_panes), server.rows(from_records));
}

#[test]
fn ingest_sums_the_panes_of_a_busy_log_unless_a_query_may_be_reading_them() {
    let busy = |run: i64| {
        let step = move |number: i64| {
            let call =
                json!({"name": format!("tool-{}", number % 20), "duration_ms": 1.02f64.powi(number as i32 / 20)});
            fresh(format!("{run}-{number}"), json!({"timestamp": START + 100 * run + number % 7, "tool_call": call}))
        };
        (0..6000).map(step)
    };
    let (summed, read) = (Site::new(&[]), Site::new(&[]));
    [&summed, &read].into_iter().for_each(|site| drop(site.ingest(busy(0))));
    let mut reader = Store::of(&read);
    let early = reader.snapshot();
    let answers = reader.answers(early);
    [&summed, &read].into_iter().for_each(|site| drop(site.ingest(busy(1))));
    assert!(answers.is_ok() && reader.answers(early) == answers);

    let files = |site: &Site| site.path("data/history/call_panes").read_dir().unwrap().count();
    assert!(files(&summed) == 1 && files(&read) > 1);
    let health = "SELECT * FROM tool_health ORDER BY tool, period";
    assert_eq!(summed.sql(health), read.sql(health));
}

#[test]
fn old_panes_are_summed_but_not_across_a_decision_and_replaced_files_are_deleted() {
    let (site, mut seen) = (Site::new(&[]), Vec::new());
    let mut store = Store::of(&site);
    for number in 0..10 {
        site.json(&["ingest", "--workers", "1", site.write("steps.jsonl", lines(round(number, START)))]);
        if number == 2 {
            site.json(&["propose", site.write("s.json", "{}")]);
        }
        if [2, 5, 9].contains(&number) {
            seen.push((store.snapshot(), store.answers(store.snapshot())));
        }
    }
    let writer = Writer::open(&store.folder, &Default::default()).unwrap();
    let mut compactor = Compactor::offline(&writer, &Default::default());
    drop(store);
    while compactor.pass() {}
    let mut store = Store::of(&site);

    let [decided, undecided, last] = &seen[..] else { unreachable!() };
    assert_eq!([store.answers(decided.0), store.answers(last.0)], [decided.1.clone(), last.1.clone()]);
    assert_has(&store.answers(undecided.0).unwrap_err().problem, &["summed"]);
    // Two tenants, before the decision and after it.
    assert_eq!(store.number("SELECT sum(row_count) FROM files WHERE kind = 'ledger_panes'"), 4);
    let on_disk = walkdir::WalkDir::new(site.path("data/history"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    assert_eq!((on_disk.count(), store.number("SELECT count(*) FROM files")), (11, 11));
}
