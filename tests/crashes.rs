//! Each record counts once, whenever a run ends.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::oracle::{Fleet, PRICES};
use crate::site::{Site, assert_has, healthy, lines};
use crate::views::check_sql;

fn wait_for(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_killed_run_keeps_its_commits_and_nothing_else() {
    let site = Site::new(&[("prices.yaml", PRICES), ("harness_config.yaml", "commit_seconds: 1")]);
    let fleet = Fleet::new(1, 300);
    let text = |lines: &[String]| lines.join("\n") + "\n";
    for (workers, committed) in [("3", 200), ("1", 500)] {
        site.write("steps.jsonl", text(&fleet.lines[..committed]));
        // Standard input keeps the run open after the file, so that the kill is sure to land.
        let mut run =
            site.command(&["ingest", "steps.jsonl", "-", "--workers", workers]).stdin(Stdio::piped()).spawn().unwrap();
        wait_for(|| site.one("SELECT count(*) FROM records").as_u64() >= Some(committed as u64));
        run.stdin.as_mut().unwrap().write_all(text(&fleet.lines[committed..committed + 100]).as_bytes()).unwrap();
        run.kill().unwrap();
        assert_eq!(run.wait().unwrap().code(), None);
    }
    let stored = site.one("SELECT count(*) FROM records").as_u64().unwrap();
    let counts = site.counts(site.write("steps.jsonl", text(&fleet.lines)));
    assert_eq!(counts, [fleet.lines.len() as u64 - stored, stored - 500, 0]);
    check_sql(&fleet, &site);
}

#[test]
fn a_second_writer_is_turned_away_while_readers_are_not() {
    let site = Site::new(&[("harness_config.yaml", "commit_seconds: 1")]);
    let mut first = site.command(&["ingest", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    first.stdin.as_mut().unwrap().write_all(lines(healthy(0..3)).as_bytes()).unwrap();
    wait_for(|| site.one("SELECT count(*) FROM steps") == 3);
    assert_has(&site.error(&["ingest", site.write("more.jsonl", lines(healthy(3..5)))]), &["another rrsi process"]);
    drop(first.stdin.take());
    assert!(first.wait().unwrap().success());
    assert_eq!(site.counts("more.jsonl"), [2, 0, 0]);
}

#[test]
fn a_run_that_cannot_write_commits_nothing_and_the_next_reads_it_all() {
    let site = Site::new(&[]);
    // The last kind of file to be written finds a file where its folder should be.
    site.ingest([]);
    let obstacle = site.write("data/history/session_summaries", "");
    assert_has(&site.error(&["ingest", site.write("steps.jsonl", lines(healthy(0..50)))]), &["session_summaries/"]);
    assert_eq!(site.one("SELECT count(*) FROM steps"), 0);
    std::fs::remove_file(site.path(obstacle)).unwrap();
    assert_eq!(site.counts("steps.jsonl"), [50, 0, 0]);
    assert_eq!(site.rows("SELECT count(*), (SELECT sum(steps) FROM panes) FROM steps"), json!([[50, 50]]));
}

#[test]
fn a_stray_file_is_never_read_and_a_lost_one_never_skipped() {
    let site = Site::new(&[]);
    site.ingest(healthy(0..5));
    let file = site.path("data/history/records").read_dir().unwrap().next().unwrap().unwrap();
    std::fs::copy(file.path(), file.path().with_file_name("uncommitted.parquet")).unwrap();
    assert_eq!(site.one("SELECT count(output) FROM steps"), 5);
    std::fs::remove_file(file.path()).unwrap();
    let name = file.file_name().into_string().unwrap();
    assert_has(&site.error(&["sql", "SELECT max(output) FROM steps"]), &[&name]);
    assert_has(&site.error(&["ingest", site.write("again.jsonl", lines(healthy(0..5)))]), &[&name]);
    assert_eq!(site.one("SELECT sum(steps) FROM panes"), 5);
}

#[test]
fn a_folder_of_a_newer_format_or_with_no_catalog_is_refused_untouched() {
    let site = Site::new(&[]);
    site.ingest(healthy(0..5));
    let catalog = site.path("data/catalog.sqlite");
    rusqlite::Connection::open(&catalog).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&catalog).unwrap();
    for command in [&["ingest", "steps.jsonl"], &["sql", "SELECT 1"]] {
        assert_has(&site.error(command), &["data format 99", "upgrade"]);
    }
    assert_eq!(std::fs::read(&catalog).unwrap(), before);
    std::fs::remove_file(&catalog).unwrap();
    assert_has(&site.error(&["ingest", "steps.jsonl"]), &["no catalog"]);
    assert!(!catalog.exists());
}
