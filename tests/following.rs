//! Files and folders that grow while `serve` follows them.

use std::fs::{File, rename};
use std::io::Write;

use rustix::process::Signal;
use serde_json::json;

use crate::server::eventually;
use crate::site::{Site, healthy, lines};

const COUNTS: &str = "SELECT sum(accepted), sum(duplicates), sum(rejected) FROM commits";
const QUICK_COMMITS: (&str, &str) = ("harness_config.yaml", "commit_seconds: 1");

fn append(site: &Site, name: &str, text: &str) {
    File::options().append(true).open(site.path(name)).unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn a_file_is_followed_through_half_lines_rotation_truncation_and_a_crash() {
    let site = Site::new(&[QUICK_COMMITS]);
    let log = site.write("app.log", format!("\u{feff}{}", lines(healthy(0..10))));
    let server = site.serve(&[log]);
    server.await_rows(COUNTS, json!([[10, 0, 0]]));

    let text = lines(healthy(10..20));
    let (most, rest) = text.split_at(text.len() - 30);
    append(&site, log, most);
    server.await_rows(COUNTS, json!([[19, 0, 0]]));
    append(&site, log, rest.trim_end());
    server.await_rows(COUNTS, json!([[20, 0, 0]]));

    rename(site.path(log), site.path("app.log.1")).unwrap();
    site.write(log, "");
    append(&site, "app.log.1", &format!("\n{}", lines(healthy(20..30))));
    append(&site, log, &lines(healthy(30..40)));
    server.await_rows(COUNTS, json!([[40, 0, 0]]));

    site.write(log, lines(healthy(40..70)));
    server.await_rows(COUNTS, json!([[70, 0, 0]]));
    append(&site, log, &lines(healthy(70..80)));
    server.end_with(Signal::KILL);
    append(&site, log, &lines(healthy(80..90)));
    site.serve(&[log]).await_rows(COUNTS, json!([[90, 0, 0]]));
}

#[test]
fn a_folder_is_followed_and_a_file_that_cannot_be_read_holds_up_no_other() {
    let site = Site::new(&[("harness_config.yaml", "commit_seconds: 1\nsources: [logs]")]);
    site.write("logs/a.jsonl", lines(healthy(0..10)));
    let server = site.serve(&[]);
    let zipped = zstd::encode_all(lines(healthy(10..20)).as_bytes(), 0).unwrap();
    site.write("logs/0/b.jsonl.zst", &zipped[..zipped.len() / 2]);
    append(&site, "logs/a.jsonl", &lines(healthy(20..30)));
    server.await_rows(COUNTS, json!([[20, 0, 0]]));
    eventually("the file is named", || {
        server.get("/healthz")["problems"]["logs"].as_str()?.contains("b.jsonl.zst").then_some(())
    });

    site.write("logs/0/b.jsonl.zst", &zipped);
    server.await_rows(COUNTS, json!([[30, 0, 0]]));
    assert_eq!(server.get("/healthz"), json!({"status": "ok", "catching_up": false, "problems": {}, "processes": 1}));
}
