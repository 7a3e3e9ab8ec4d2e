//! Files, folders and standard input, as people really save them.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::server::eventually;
use crate::site::{START, Site, assert_has, counts, healthy, lines, step, with};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_way_of_saving_a_log_gives_the_same_records() {
    let site = Site::new(&[]);
    let clean = lines((0..6).map(|number| step(number, "query", "café 库存 😀", 5)));
    let (first, second) = clean.split_at(clean.find('\n').unwrap() + 1);
    assert_eq!(site.counts(site.write("clean.jsonl", &clean)), [6, 0, 0]);
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [(&str, Vec<u8>); 7] = [
        ("crlf.jsonl", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into()),
        ("blank.jsonl", format!("\n{}", clean.replace('\n', "\n \t\n")).into()),
        ("open.jsonl", clean.trim_end().into()),
        ("joined.jsonl", format!("\u{feff}{first}\u{feff}{second}").into()),
        ("powershell.jsonl", utf16),
        ("members.JSONL.GZ", [gzip(first), gzip(second)].concat()),
        ("frames.jsonl.zst", [first, second].map(|part| zstd::encode_all(part.as_bytes(), 1).unwrap()).concat()),
    ];
    for (name, bytes) in &forms {
        site.write(&format!("logs/2026/{name}"), bytes);
    }
    site.write("logs/.hidden", "not a log");
    assert_eq!(site.counts("logs"), [0, 42, 0]);
    assert_eq!(site.counts("logs"), [0, 0, 0]);

    let mut piped = site
        .command(&["ingest", "-", "--format", "json"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    piped.stdin.take().unwrap().write_all(clean.as_bytes()).unwrap();
    assert_eq!(counts(&serde_json::from_slice(&piped.wait_with_output().unwrap().stdout).unwrap()), [0, 6, 0]);
}

#[test]
fn the_current_folder_is_read_without_rrsis_own_files() {
    let site = Site::with_tasks();
    site.write("a.jsonl", lines(healthy(0..3)));
    assert_eq!([site.counts("."), site.counts(".")], [[3, 0, 0], [0, 0, 0]]);
}

#[test]
fn a_growing_file_is_resumed_and_a_half_written_line_is_not_lost() {
    let site = Site::new(&[]);
    let whole = lines(healthy(0..3)) + "broken\n" + &lines(healthy(3..6));
    assert_eq!(site.counts(site.write("log", &whole[..whole.len() - 200])), [4, 0, 2]);
    assert_eq!(site.counts(site.write("log", &whole)), [2, 0, 0]);
    // Rewritten, so it starts over; the bad line is still one row.
    assert_eq!(site.counts(site.write("log", whole.replace("\"s0\"", "\"s9\""))), [1, 5, 1]);
    assert_eq!(site.rows("SELECT position FROM rejected ORDER BY 1"), json!([[4], [6]]));
}

#[test]
fn workers_share_one_large_file() {
    let site = Site::new(&[]);
    let padded = |number| step(number, "query", &format!("[{{\"text\": \"{}\"}}]", "x".repeat(4000)), 5);
    let text = lines((0..4000).map(padded)) + "{\n";
    assert_eq!(counts(&site.json(&["ingest", site.write("big.jsonl", text), "--workers", "3"])), [4000, 0, 1]);
    assert!(site.path("data/history/records").read_dir().unwrap().count() > 1);
    assert_eq!(site.rows("SELECT position, raw FROM rejected"), json!([[4001, "{"]]));
}

#[test]
fn a_failing_source_keeps_what_it_read_and_costs_the_others_nothing() {
    let site = Site::new(&[]);
    let packed = [gzip(&lines(healthy(0..4))), gzip(&lines(healthy(4..8)))].concat();
    site.write("cut.gz", &packed[..packed.len() / 2 + 20]);
    site.write("array.json", "[\n  1\n]\n");
    site.write("good.jsonl", lines(healthy(10..12)));
    let error = site.error(&["ingest", "cut.gz", "absent.jsonl", "array.json", "good.jsonl"]);
    assert_has(
        &error,
        &[
            "cut.gz: cannot read past line 4",
            "absent.jsonl: No such file",
            "array.json: every record",
            "one object per line",
        ],
    );
    assert_eq!(site.one("SELECT count(*) FROM steps"), 6);
    assert_eq!(site.counts(site.write("cut.gz", packed)), [4, 0, 0]);
    assert_eq!(site.counts(site.write("empty.jsonl", "")), [0, 0, 0]);
}

#[test]
fn a_record_past_a_limit_costs_only_itself() {
    let site = Site::new(&[]);
    let huge = |mib: usize| step(0, "query", &"x".repeat(mib << 20), 5).to_string();
    let deep = format!(r#"{{"session_id": "s", "step_id": 1, "x": {}}}"#, "[".repeat(100_000));
    let bad =
        [huge(16).into_bytes(), huge(19).into_bytes(), deep.into_bytes(), b"{\"session_id\": \"caf\xe9\"}".to_vec()];
    let text: Vec<u8> = bad
        .iter()
        .zip(healthy(0..4))
        .flat_map(|(bad, good)| [bad, &b"\n"[..], lines([good]).as_bytes()].concat())
        .collect();
    assert_eq!(site.counts(site.write("log", text)), [4, 0, 4]);
    assert_eq!(
        site.rows("SELECT position, length(raw) FROM rejected WHERE reason ~ '16 MiB|`x` is nested|UTF-8' ORDER BY 1"),
        json!([[1, 65536], [3, 65536], [5, 100_040], [7, 22]])
    );
}

#[test]
fn past_the_daily_budget_rejections_are_counted_and_sampled() {
    let site = Site::new(&[("harness_config.yaml", "rejected_mib_per_day: 1")]);
    let garbage = format!("{}\n", "x".repeat(100_000)).repeat(30) + &lines(healthy(0..1));
    for name in ["first", "second"] {
        assert_eq!(site.json(&["ingest", site.write(name, &garbage), "--workers", "1"])["rejected"], 30);
    }
    assert_eq!(site.one("SELECT sum(records) FROM rejection_counts"), 60);
    assert_eq!(site.one("SELECT count(*) FROM rejected WHERE length(raw) = 100000"), 11);
    assert!(
        site.one("SELECT count(*) FROM rejected WHERE source LIKE '%second' AND length(raw) = 1024").as_u64()
            >= Some(3)
    );
}

#[test]
fn records_with_no_usable_time_are_counted_at_arrival_and_still_only_once() {
    let site = Site::new(&[]);
    let records = || {
        [json!({"timestamp": null}), json!({"timestamp": START * 2})].map(|time| with(step(0, "query", "1", 5), time))
    };
    let report = site.ingest(records());
    assert_eq!((counts(&report), &report["future_timestamps"]), ([2, 0, 0], &json!(1)));
    assert_eq!(site.counts(site.write("again.jsonl", lines(records()))), [0, 2, 0]);
    assert_eq!(
        site.rows("SELECT ts_source, ts <= $wall_now, future_ts FROM steps ORDER BY arrival"),
        json!([["arrival", true, Value::Null], ["arrival", true, "2083-06-12T04:26:40Z"]])
    );
}

#[test]
fn a_file_that_is_as_it_was_is_not_read_again_but_any_rewrite_is() {
    let site = Site::new(&[]);
    let (name, path) = (site.write("steps.jsonl", lines(healthy(10..20))), site.path("steps.jsonl"));
    assert_eq!(site.counts(name), [10, 0, 0]);
    let catalog = rusqlite::Connection::open(site.path("data/catalog.sqlite")).unwrap();
    // Reading it would now find another hash than the stored one, and start over.
    let spoil_hash =
        "UPDATE positions SET mark = json_set(mark, '$.file.hash', 1) WHERE mark ->> '$.file.stamp' IS NOT NULL";
    eventually("the file has settled", || {
        assert_eq!(site.counts(name), [0, 0, 0]);
        (catalog.execute(spoil_hash, []).unwrap() == 1).then_some(())
    });
    assert_eq!(site.counts(name), [0, 0, 0]);

    let modified = path.metadata().unwrap().modified().unwrap();
    site.write(name, lines(healthy(10..20)).replace("s15", "s95"));
    std::fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    assert_eq!(site.counts(name), [1, 9, 0]);
}
