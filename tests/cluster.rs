//! Several processes give the answers of one, whoever comes and goes.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::broker::{Broker, TIMEOUT};
use crate::oracle::{Fleet, PRICES};
use crate::s3::{BUCKET, S3};
use crate::server::{Server, call, eventually, fresh, unix_now};
use crate::site::{Site, TASKS, assert_has, counts, healthy, lines, with};
use crate::spans;
use crate::views::check_sql;

const PARTITIONS: i32 = 5;
/// So little memory that every process must look resends and sessions up in shared storage.
const CRAMPED: &str = "commit_seconds: 1\nmemory: {fingerprints: 40, sessions: 8}";

/// A running `rrsi join`.
struct Member(Child);

impl Member {
    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

impl Site {
    fn share(&self, place: &str) {
        self.write("config/harness_config.yaml", format!("{CRAMPED}\nstorage: {{shared: '{place}'}}"));
    }

    fn share_folder(&self) {
        std::fs::create_dir(self.path("shared")).unwrap();
        self.share(self.path("shared").to_str().unwrap());
    }

    fn join(&self, first: &str) -> Member {
        let log = std::fs::File::options().create(true).append(true).open(self.path("serve.log")).unwrap();
        Member(self.command(&["join", first]).stdin(Stdio::null()).stderr(log).spawn().unwrap())
    }

    /// The members are started first, and have to wait.
    fn ingest_on(&self, processes: usize, workers: usize, source: &str) -> Value {
        let address = free_address();
        let mut members = Vec::from_iter((1..processes).map(|_| self.join(&address)));
        let (count, workers) = (processes.to_string(), workers.to_string());
        let report =
            self.json(&["ingest", source, "--cluster", &address, "--processes", &count, "--workers", &workers]);
        assert_eq!(report["processes"], processes);
        assert!(members.iter_mut().all(|member| member.0.wait().unwrap().success()));
        report
    }
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// Each to a partition at random, so neither a session nor a resend stays on one.
fn scatter(producer: &BaseProducer, topic: &str, lines: &[impl AsRef<[u8]>], random: &mut StdRng) {
    for line in lines {
        let record = BaseRecord::<(), _>::to(topic).partition(random.random_range(0..PARTITIONS));
        producer.send(record.payload(line.as_ref())).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
}

#[test]
fn with_a_real_broker() {
    let broker = Broker::start();
    let producer = broker.client(&[("enable.idempotence", "true")]).create().unwrap();
    the_number_of_processes_may_change_between_runs(&broker, &producer);
    a_served_cluster_outlives_each_of_its_processes(&broker, &producer);
    a_trace_is_joined_across_partitions_and_processes(&broker, &producer);
}

/// As the Collector writes them: requests in protobuf, with no key.
fn a_trace_is_joined_across_partitions_and_processes(broker: &Broker, producer: &BaseProducer) {
    let (site, address, source) = (Site::new(&[]), free_address(), broker.create_topic("otlp_spans", PARTITIONS));
    site.configure(
        json!({"commit_seconds": 1, "storage": {"shared": site.place("shared")}, "otlp": {"wait_seconds": 3600}}),
    );
    let random = &mut StdRng::seed_from_u64(7);
    let mut all = Vec::from_iter((1..=100).flat_map(spans::run));
    all.shuffle(random);
    let requests = Vec::from_iter(all.chunks(5).map(spans::in_protobuf));

    let (server, member) = (site.serve(&[&source, "--cluster", &address, "--workers", "2"]), site.join(&address));
    await_processes(&server, 2);
    scatter(producer, "otlp_spans", &requests[..60], random);
    eventually("spans wait", || (!server.get("/metrics").as_str()?.contains("rrsi_waiting_spans 0")).then_some(()));
    drop(member);
    await_processes(&server, 1);
    let _others = [site.join(&address), site.join(&address)];
    await_processes(&server, 3);
    scatter(producer, "otlp_spans", &requests[40..], random);
    server.await_rows(spans::TOTALS, spans::totals(100));
    drop((server, _others));

    assert_eq!(counts(&site.json(&["ingest", &source, "--from-start"]))[0], 0);
    let anew = Site::new(&[]);
    anew.share_folder();
    assert_eq!(counts(&anew.ingest_on(2, 2, &source))[0], 400);
    assert_eq!([anew.rows(spans::TOTALS), site.rows(spans::TOTALS)], [100; 2].map(spans::totals));
}

fn the_number_of_processes_may_change_between_runs(broker: &Broker, producer: &BaseProducer) {
    let (site, alone) = (Site::new(&[("prices.yaml", PRICES)]), Site::new(&[("prices.yaml", PRICES)]));
    let (fleet, source, random) =
        (Fleet::new(5, 600), broker.create_topic("dealt", PARTITIONS), &mut StdRng::seed_from_u64(5));
    let mut lines = fleet.lines.clone();
    lines.shuffle(random);
    let thirds = Vec::from_iter(lines.chunks(lines.len().div_ceil(3)));

    // This third is stored in the data folder, where no other process could look its records up.
    scatter(producer, "dealt", thirds[0], random);
    site.counts(&source);
    site.share_folder();
    scatter(producer, "dealt", &[thirds[1], thirds[0], thirds[1]].concat(), random);
    let sizes = Vec::from_iter(thirds.iter().map(|third| third.len() as u64));
    assert_eq!(counts(&site.ingest_on(3, 1, &source)), [sizes[1], sizes[0] + sizes[1], 0]);
    scatter(producer, "dealt", &lines, random);
    let report = site.ingest_on(2, 2, &source);
    assert_eq!(counts(&report), [sizes[2], sizes[0] + sizes[1], 0]);

    check_sql(&fleet, &site);
    assert_eq!(report["live"], alone.json(&["ingest", &source])["live"]);
    assert_eq!(site.one("SELECT count(DISTINCT arrival) FROM records"), lines.len());
    assert!(report["bytes_exchanged"].as_u64() > Some(0));
    assert_eq!(site.counts(&source), [0, 0, 0]);
}

fn await_processes(server: &Server<'_>, count: usize) {
    eventually(&format!("there are {count} processes"), || {
        (server.get("/healthz")["processes"] == count).then_some(())
    });
}

fn a_served_cluster_outlives_each_of_its_processes(broker: &Broker, producer: &BaseProducer) {
    let (site, address, source) = (Site::with_tasks(), free_address(), broker.create_topic("served", PARTITIONS));
    site.share_folder();
    let serve = || site.serve(&[&source, "--cluster", &address, "--workers", "1"]);
    let (random, sent) = (&mut StdRng::seed_from_u64(6), &std::cell::Cell::new(0));
    // Two steps of each session, and one of them again.
    let mut send = |fields: Value| {
        let step = |number: i64| {
            let own = json!({"step_id": number % 2, "timestamp": unix_now(), "cost_usd": 0.01, "eval_score": 1});
            fresh(number / 2, with(with(call("[1]", 100), own), fields.clone())).to_string()
        };
        let steps = Vec::from_iter((sent.get()..sent.get() + 100).map(step));
        scatter(producer, "served", &[&steps, &steps[..50]].concat(), random);
        sent.set(sent.get() + 100);
    };
    let check = |server: &Server<'_>| {
        let sent = sent.get();
        server.await_rows(
            "SELECT sum(accepted), sum(duplicates), sum(rejected) FROM commits",
            json!([[sent, sent / 2, 0]]),
        );
        assert_eq!(server.rows("SELECT count(*), sum(cost_nanos) FROM steps"), json!([[sent, sent * 10_000_000]]));
        eventually("the live views have it all, once", || {
            let health = server.get("/v1/live/tool_health");
            let hour = health.as_array()?.iter().find(|row| row["period"] == "1h")?;
            (hour["steps"] == sent && server.get("/v1/live/drift")[0]["sessions"] == sent / 2).then_some(())
        });
    };

    let server = serve();
    send(json!({}));
    let (killed, frozen) = (site.join(&address), site.join(&address));
    await_processes(&server, 3);
    send(json!({}));
    check(&server);

    // Only a process that knows the new version's limit takes these calls for successes.
    let suggestion = server.propose("query", json!({"timeout_ms": 8000}), "timeout_rate");
    let trial = eventually("the trial is served", || {
        let mut flags = (0..50).map(|session| server.flag(&session.to_string()));
        flags.find(|flag| flag["value"]["query"]["timeout_ms"] == 8000)
    });
    send(with(call("[1]", 4500), json!({"config_version": trial["variant"]})));
    check(&server);
    assert_eq!(server.rows("SELECT DISTINCT failure_class FROM steps"), json!([["OK"]]), "{suggestion}");

    send(json!({}));
    killed.signal(Signal::KILL);
    send(json!({}));
    await_processes(&server, 2);
    check(&server);

    frozen.signal(Signal::STOP);
    send(json!({}));
    server.flag("config is served meanwhile");
    await_processes(&server, 1);
    frozen.signal(Signal::CONT);
    await_processes(&server, 2);
    check(&server);

    send(json!({}));
    server.end_with(Signal::KILL);
    let server = serve();
    await_processes(&server, 2);
    site.write("config/task_config.yaml", TASKS.replace("default: 4000", "default: 200"));
    eventually("the edit is served", || (server.flag("a")["value"]["query"]["timeout_ms"] == 200).then_some(()));
    send(call("[1]", 300));
    check(&server);
    assert_eq!(server.rows("SELECT count(*) FROM steps WHERE failure_class = 'TIMEOUT'"), json!([[100]]));
    eventually("a sender is answered", || {
        Some(server.request("POST", "/v1/steps", &[], lines(healthy(0..3)))).filter(|reply| reply.0 == 200)
    });
    assert!(server.end_with(Signal::TERM).success());
    assert_eq!(site.one("SELECT count(*) FROM steps"), sent.get() + 3);
}

#[test]
fn history_is_shared_through_a_real_s3_server() {
    let (s3, fleet) = (S3::start(), Fleet::new(7, 200));
    let site = Site::new(&[("prices.yaml", PRICES)]).with_environment(s3.environment());
    // It starts with other lines each time, so it is read from its start.
    let log = |thirds: usize| site.write("steps.jsonl", fleet.lines[fleet.lines.len() * (3 - thirds) / 3..].join("\n"));
    let first = site.counts(log(1))[0];
    site.share(&format!("s3://{BUCKET}/fleet a/history"));
    let second = site.counts(log(2))[0];
    assert_eq!(site.one("SELECT count(fingerprint) FROM records"), first + second);

    let all = fleet.lines.len() as u64;
    assert_eq!(counts(&site.ingest_on(2, 1, log(3))), [all - first - second, first + second, 0]);
    std::fs::remove_dir_all(site.path("data/history/records")).unwrap();
    check_sql(&fleet, &site);

    let refused = site.command(&["ingest", "steps.jsonl"]).env("AWS_SECRET_ACCESS_KEY", "hunter2").output().unwrap();
    let error = String::from_utf8(refused.stderr).unwrap();
    assert!(
        error.contains("s3://logs/fleet a/history") && error.contains("403") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn only_a_process_with_the_shared_key_gets_in() {
    let (site, stranger, address) = (Site::new(&[]), Site::new(&[]), free_address());
    assert_has(&site.error(&["serve", "--listen", "127.0.0.1:0", "--cluster", &address]), &["needs storage.shared"]);
    assert_has(&site.error(&["join", &address]), &["needs storage.shared"]);
    site.share_folder();
    assert_has(&site.error(&["ingest", "-", "--cluster", &address]), &["standard input", "cannot be read again"]);
    let server = site.serve(&["--cluster", &address]);

    let mut stray = TcpStream::connect(&address).unwrap();
    stray.write_all(&[b'x'; 48]).unwrap();
    let mut greeting = Vec::new();
    stray.read_to_end(&mut greeting).unwrap();
    assert_eq!(greeting.len(), 53, "it is told no more than what to prove");

    stranger.share_folder();
    assert_has(&stranger.error(&["join", &address]), &["cluster.key is not there"]);
    let name = site.path("shared").read_dir().unwrap().next().unwrap().unwrap().file_name();
    stranger.write(&format!("shared/{}/cluster.key", name.display()), [7; 32]);
    assert_has(&stranger.error(&["join", &address]), &["did not accept the key"]);
    assert_eq!(server.get("/healthz")["processes"], 1);
    assert_eq!(counts(&server.send(healthy(0..3))), [3, 0, 0]);
}

#[test]
fn shared_storage_may_move_but_must_be_there() {
    let site = Site::new(&[]);
    site.share_folder();
    site.ingest(healthy(0..5));
    std::fs::rename(site.path("shared"), site.path("moved")).unwrap();
    // As a volume that is not mounted looks.
    std::fs::create_dir(site.path("shared")).unwrap();
    assert_has(&site.error(&["ingest", "steps.jsonl"]), &["cluster.key is not there"]);

    site.share(site.path("moved").to_str().unwrap());
    assert_eq!(counts(&site.ingest(healthy(3..8))), [3, 2, 0]);
    assert_eq!(site.one("SELECT count(output) FROM steps"), 8);
}

#[test]
fn a_process_that_cannot_write_leaves_and_nothing_of_its_share_is_lost() {
    let (site, blind, address) = (Site::new(&[]), Site::new(&[]), free_address());
    site.share_folder();
    site.ingest([]);
    // It has the key, and a file where the folder for its sessions should be.
    blind.share_folder();
    let name = site.path("shared").read_dir().unwrap().next().unwrap().unwrap().file_name().into_string().unwrap();
    let key = format!("shared/{name}/cluster.key");
    blind.write(&key, std::fs::read(site.path(&key)).unwrap());
    blind.write(&format!("shared/{name}/session_summaries"), "");

    let mut member = blind.join(&address);
    let report = site.json(&["ingest", site.write("steps.jsonl", lines(healthy(0..50))), "--cluster", &address]);
    assert_eq!((counts(&report), &report["sessions"], &report["processes"]), ([50, 0, 0], &json!(50), &json!(1)));
    assert_eq!(member.0.wait().unwrap().code(), Some(1));
    assert_has(&std::fs::read_to_string(blind.path("serve.log")).unwrap(), &["session_summaries/"]);
}
