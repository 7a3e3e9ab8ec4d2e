//! History moves through its tiers and expires, and no answer changes on the way.

use std::fs::File;

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rrsi_store::columns::Cells;
use serde_json::{Value, json};

use crate::s3::{BUCKET, S3};
use crate::server::{call, eventually, fresh, unix_now};
use crate::site::{Site, assert_has, copy_folder, counts, lines, with};

const DAY: i64 = 86_400;
const PLACES: &str = "SELECT tier, place, sum(row_count) FROM files WHERE kind = 'records' GROUP BY 1, 2 ORDER BY 1";
const ANSWERS: [&str; 5] = [
    "SELECT * EXCLUDE (commit_id) FROM steps ORDER BY session_id",
    "SELECT * FROM sessions ORDER BY session_id",
    "SELECT * FROM cost_ledger ORDER BY \"day\"",
    "SELECT raw FROM rejected ORDER BY raw",
    "SELECT * FROM drift",
];

/// Ten sessions of that day, the latest first, and a bad record.
pub fn day_of_steps(days_ago: i64) -> Vec<Value> {
    let step = move |number: i64| {
        let timestamp = (unix_now() / DAY - days_ago) * DAY + 100 - number;
        let fields = json!({"timestamp": timestamp, "cost_usd": 0.25, "eval_score": 0.75});
        fresh(format!("{days_ago}-{number}"), with(call(["ok", "Error: no"][number as usize % 2], 5), fields))
    };
    (0..10).map(step).chain([json!({"broken": days_ago})]).collect()
}

pub fn answers(site: &Site) -> [Value; 5] {
    ANSWERS.map(|query| site.sql(query))
}

pub fn tiered(site: &Site) -> Value {
    json!({"warm": site.place("warm"), "cold": site.place("cold")})
}

#[test]
fn files_move_by_age_sorted_and_merged_and_resends_and_scores_still_find_them() {
    let site = Site::new(&[]);
    site.configure(json!({"storage": tiered(&site)}));
    [20, 30, 2, 3].into_iter().for_each(|days_ago| drop(site.ingest(day_of_steps(days_ago))));
    let before = answers(&site);
    assert_eq!(site.json(&["compact"])["compacted_files"], 0);
    site.json(&["compact", "--all"]);
    assert_eq!(site.rows(PLACES), json!([["cold", site.path("cold"), 20], ["warm", site.path("warm"), 20]]));
    assert_eq!(answers(&site), before);

    let stored = |place| {
        Vec::from_iter(site.files_in(place).into_keys().filter(|path| path.parent().unwrap().ends_with("records")))
    };
    assert_eq!(["data", "warm", "cold"].map(|place| stored(place).len()), [0, 1, 1]);
    let mut batches =
        ParquetRecordBatchReaderBuilder::try_new(File::open(&stored("cold")[0]).unwrap()).unwrap().build().unwrap();
    assert!(Cells::rows(&batches.next().unwrap().unwrap()).map(|row| row.time("ts").unwrap()).is_sorted());

    let rescored = json!({"session_id": "3-1", "eval_score": 0.25});
    assert_eq!(counts(&site.ingest([day_of_steps(30), day_of_steps(2), vec![rescored]].concat())), [1, 20, 2]);
    assert_eq!(
        site.rows("SELECT sum(sessions), min(score) FROM score_panes, sessions WHERE session_id = '3-1'"),
        json!([[40, 0.25]])
    );

    site.configure(json!({"storage": with(tiered(&site), json!({"warm_days": 1}))}));
    site.json(&["compact"]);
    assert_eq!(site.rows(PLACES), json!([["cold", site.path("cold"), 40], ["hot", "local", 1]]));
    assert_eq!(site.json(&["verify"])["uncommitted_files"], 0);
}

#[test]
fn retention_deletes_whole_days_keeps_the_ledger_and_lets_no_resend_count_again() {
    let site = Site::new(&[]);
    site.ingest(day_of_steps(90));
    site.ingest([day_of_steps(11), day_of_steps(10)].concat());
    site.json(&["compact", "--all"]);
    let [.., ledger, _, drift] = answers(&site);
    assert_eq!(site.one("SELECT count(*) FROM steps"), 30);

    site.configure(json!({"storage": {"retention_days": 10}}));
    assert_eq!(site.json(&["compact", "--all"])["expired_rows"], 20);
    for table in ["records", "failed_calls", "session_summaries"] {
        assert_eq!(site.rows(&format!("SELECT DISTINCT left(session_id, 2) FROM {table}")), json!([["10"]]), "{table}");
    }
    for table in ["failure_panes", "cohort_panes"] {
        assert_eq!(site.one(&format!("SELECT count(DISTINCT CAST(start AS DATE)) FROM {table}")), 1, "{table}");
    }
    site.configure(json!({}));
    assert_eq!(counts(&site.ingest([day_of_steps(10), day_of_steps(11)].concat())), [0, 10, 12]);
    assert_has(site.one("SELECT max(reason) FROM rejected WHERE raw LIKE '%11-%'").as_str().unwrap(), &["retention"]);
    let [.., ledger_now, _, drift_now] = answers(&site);
    assert_eq!([ledger_now, drift_now], [ledger, drift]);
    assert_eq!(site.json(&["verify"])["records"], 10);
}

#[test]
fn files_of_commits_that_never_happened_are_not_read_and_are_swept() {
    let site = Site::new(&[]);
    site.ingest(day_of_steps(1));
    let (_, content) = site.files_in("data/history/records").pop_first().unwrap();
    let strays = ["0000000001-00000000000000aa.parquet", "0000009999-00000000000000bb.parquet#1", "my-own.parquet"];
    let strays = strays.map(|name| site.path(site.write(&format!("data/history/records/{name}"), &content)));
    assert_eq!(
        (site.one("SELECT count(output) FROM steps"), site.json(&["verify"])["uncommitted_files"].take()),
        (json!(10), json!(2))
    );
    site.ingest(day_of_steps(2));
    assert_eq!(strays.map(|stray| stray.exists()), [false, false, true]);
    assert_eq!(site.json(&["verify"])["records"], 20);
}

#[test]
fn queries_stay_right_while_serve_moves_the_files_under_them() {
    let site = Site::new(&[]);
    site.configure(json!({"storage": with(tiered(&site), json!({"hot_seconds": 1, "retention_days": 400}))}));
    let server = site.serve(&[]);
    let totals = "SELECT count(DISTINCT session_id), sum(cost_usd), (SELECT sum(cost_usd) FROM cost_ledger) FROM steps";
    for round in 1..=16 {
        server.send(day_of_steps(round));
        for _ in 0..3 {
            assert_eq!(server.rows(totals), json!([[10 * round, 2.5 * round as f64, 2.5 * round as f64]]));
        }
    }
    server.await_rows("SELECT count(*) FROM files WHERE kind = 'records' AND tier = 'hot'", json!([[0]]));
    assert_eq!(counts(&server.send((1..=16).flat_map(day_of_steps))), [0, 160, 16]);
    assert_eq!(site.json(&["verify"])["records"], 160);
}

#[test]
fn a_place_may_move_but_a_copy_of_the_data_folder_may_not_share_it() {
    let (site, copy) = (Site::new(&[]), Site::new(&[]));
    site.configure(json!({"storage": {"cold": site.place("cold")}}));
    site.ingest(day_of_steps(30));
    site.json(&["compact", "--all"]);
    std::fs::rename(site.path("cold"), site.path("archive")).unwrap();
    // As a volume that is not mounted looks.
    site.place("cold");
    assert_has(&site.error(&["repair", "--drop"]), &["is it the right place?"]);
    site.configure(json!({"storage": {"cold": site.path("archive")}}));
    assert_eq!(site.counts(site.write("again.jsonl", lines(day_of_steps(30)))), [0, 10, 1]);

    copy_folder(&site.path("data"), &copy.path("data"));
    assert_eq!(copy.one("SELECT count(output) FROM steps"), 10);
    assert_has(&copy.error(&["compact"]), &["is a copy", "--moved"]);
    copy.json(&["compact", "--moved"]);
    assert_eq!(counts(&copy.ingest(day_of_steps(30))), [0, 10, 1]);
}

/// One test, because the server takes seconds to start.
#[test]
fn on_a_real_s3_server_an_outage_only_delays_tiering() {
    let mut s3 = S3::start();
    let [site, restored] = [(); 2].map(|()| Site::new(&[]).with_environment(s3.environment()));
    let [warm, cold, backup] = ["warm", "cold", "backup"].map(|prefix| format!("s3://{BUCKET}/{prefix}"));
    site.configure(json!({"storage": {"warm": warm, "cold": cold, "hot_seconds": 1}}));
    let server = site.serve(&[]);
    server.send(day_of_steps(30));
    server.await_rows(PLACES, json!([["cold", cold, 10]]));

    s3.kill();
    drop(server);
    let server = site.serve(&[]);
    let frozen = s3.freeze();
    std::thread::scope(|scope| {
        // Only the file that is out of reach could tell that these are resends.
        let late = scope.spawn(|| server.request("POST", "/v1/steps", &[], lines(day_of_steps(30))).0);
        std::thread::sleep(std::time::Duration::from_secs(1));
        assert_eq!(counts(&server.send(day_of_steps(2))), [10, 0, 1]);
        assert!(!late.is_finished(), "the others waited for it");
        drop(frozen);
        assert_eq!(late.join().unwrap(), 503);
    });
    server.await_problem("compaction", "s3://");
    assert_eq!(server.rows("SELECT sum(cost_usd) FROM cost_ledger"), json!([[5.0]]));
    assert_eq!(server.rows("SELECT count(output) FROM steps WHERE ts > now() - INTERVAL '5 days'"), json!([[10]]));

    s3.start_again();
    server.await_rows(PLACES, json!([["cold", cold, 10], ["warm", warm, 10]]));
    let resent = eventually("steps are taken again", || {
        Some(server.request("POST", "/v1/steps", &[], lines(day_of_steps(30)))).filter(|(status, _)| *status == 200)
    });
    assert_eq!(counts(&resent.1), [0, 10, 1]);
    server.await_health();
    site.json(&["backup", &backup]);
    drop(server);

    site.json(&["compact", "--all"]);
    assert_eq!(site.json(&["verify"])["uncommitted_files"], 0);
    assert_eq!(site.json(&["verify", &backup])["records"], 20);
    restored.configure(json!({"storage": {"cold": cold}}));
    restored.json(&["restore", &backup]);
    assert_eq!(restored.rows(PLACES), json!([["cold", cold, 10], ["warm", "local", 10]]));
    assert_eq!(answers(&restored), answers(&site));

    let wrong = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(|name| (name, "hunter2-hunter2"));
    let endpoint = s3.environment()[0].1.replace("//", "//someone:hunter2@");
    for command in [&["verify"][..], &["sql", "SELECT max(output) FROM steps"], &["backup", &backup]] {
        let output = site.command(command).envs(wrong).env("AWS_ENDPOINT_URL", &endpoint).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!output.status.success() && said.contains("127.0.0.1") && !said.contains("hunter2"), "{said}");
    }
}
