//! Kafka when it loses messages, compacts them, or goes away.

use std::time::Duration;

use rdkafka::admin::NewPartitions;
use rdkafka::producer::{BaseRecord, Producer as _};
use serde_json::json;

use crate::broker::{Broker, TIMEOUT};
use crate::kafka::{plain_producer, send};
use crate::server::eventually;
use crate::site::{Site, assert_has, counts, healthy};

const GAPS: &str = "SELECT cause, first_offset, last_offset FROM gaps";
const COUNTS: &str = "SELECT sum(accepted), sum(duplicates), sum(rejected) FROM commits";

#[test]
fn messages_that_retention_took_stop_the_run_until_the_gap_is_accepted() {
    let broker = &Broker::shared();
    let (site, source) = (Site::new(&[]), broker.create_topic("losses", 1));
    let produce = |partition, steps| send(&plain_producer(broker), "losses", partition, healthy(steps));
    produce(0, 0..4);
    assert_eq!(site.counts(&source), [4, 0, 0]);
    produce(0, 4..10);
    broker.delete_before("losses", 0, 6);
    for _ in 0..2 {
        assert_has(&site.error(&["ingest", &source]), &["partition 0: offsets 4 to 5 were deleted", "--accept-gaps"]);
    }
    assert_eq!(site.rows(GAPS), json!([]));
    let report = site.json(&["ingest", &source, "--accept-gaps"]);
    assert_has(&report["warnings"].to_string(), &["offsets 4 to 5"]);
    assert_eq!([counts(&report), site.counts(&source)], [[4, 0, 0], [0, 0, 0]]);

    // A partition that was added, and lost its start before rrsi first saw it.
    let (admin, options) = broker.admin();
    futures::executor::block_on(admin.create_partitions([&NewPartitions::new("losses", 2)], &options)).unwrap();
    eventually("the partition exists", || admin.inner().fetch_watermarks("losses", 1, TIMEOUT).ok());
    produce(1, 10..15);
    broker.delete_before("losses", 1, 3);
    assert_has(&site.error(&["ingest", &source]), &["partition 1: offsets 0 to 2 were deleted"]);
    assert_eq!(counts(&site.json(&["ingest", &source, "--from-start"])), [2, 4, 0]);
    assert_eq!(site.rows(GAPS), json!([["deleted", 4, 5], ["deleted", 0, 2]]));

    // A first run has missed nothing.
    let newcomer = Site::new(&[]);
    assert_eq!((newcomer.counts(&source), newcomer.rows(GAPS)), ([6, 0, 0], json!([])));
}

#[test]
fn a_topic_that_was_made_again_is_noticed_whatever_it_holds() {
    let broker = &Broker::shared();
    let (site, source) = (Site::new(&[]), broker.create_topic("remade", 2));
    let produce = |partition, steps| send(&plain_producer(broker), "remade", partition, healthy(steps));
    let go_on = || [counts(&site.json(&["ingest", &source, "--accept-gaps"])), site.counts(&source)];
    let make_again = || (broker.delete_topic("remade"), broker.create_topic("remade", 1));
    produce(0, 0..4);
    produce(1, 4..6);
    assert_eq!(site.counts(&source), [6, 0, 0]);

    // It has one partition less, and the other starts just where rrsi left off.
    make_again();
    produce(0, 10..20);
    broker.delete_before("remade", 0, 4);
    assert_has(&site.error(&["ingest", &source]), &["deleted and made again", "--accept-gaps"]);
    assert_eq!(go_on(), [[6, 0, 0], [0, 0, 0]]);

    // As with brokers that give topics no id.
    let forget_id =
        || site.catalog().execute("UPDATE positions SET mark = json_set(mark, '$.kafka.topic_id', NULL)", []).unwrap();
    make_again();
    forget_id();
    produce(0, 20..23);
    assert_has(&site.error(&["ingest", &source]), &["ends at offset 3", "from offset 10 on is missing"]);
    produce(0, 23..35);
    assert_has(&site.error(&["ingest", &source]), &["offset 9 holds another message"]);
    assert_eq!(go_on(), [[15, 0, 0], [0, 0, 0]]);
    let replaced = [2, 4, 10].map(|offset| json!(["topic_replaced", offset, null]));
    assert_eq!(site.rows(&format!("{GAPS} ORDER BY 2")), json!(replaced));
}

#[test]
fn a_compacted_topic_has_no_gap() {
    let broker = &Broker::shared();
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    let (site, source) = (Site::new(&[]), broker.create_topic_with("compacted", 1, &settings));
    let (producer, mut steps) = (plain_producer(broker), healthy(0..1000).map(|step| step.to_string()));
    let mut produce = |key: &str, is_tombstone: bool| {
        let step = steps.next().filter(|_| !is_tombstone);
        producer
            .send(BaseRecord::<str, str> { payload: step.as_deref(), ..BaseRecord::to("compacted").key(key) })
            .unwrap();
        producer.flush(TIMEOUT).unwrap();
    };
    ["kept", "a", "a"].into_iter().for_each(|key| produce(key, false));
    assert_eq!(site.counts(&source), [3, 0, 0]);
    // The last message read goes, and so do the next two.
    ["a", "b", "a"].into_iter().for_each(|key| produce(key, false));
    produce("b", true);
    let read_by_newcomer = || Site::new(&[]).counts(&source);
    eventually("the broker has compacted it", || {
        std::thread::sleep(Duration::from_millis(200));
        produce("roll", true);
        (read_by_newcomer() == [2, 0, 0]).then_some(())
    });
    assert_eq!([site.counts(&source), site.counts(&source)], [[1, 0, 0], [0, 0, 0]]);
    assert_eq!(site.rows(GAPS), json!([]));
}

#[test]
fn serve_outlasts_the_broker_and_stops_at_a_new_topic() {
    let broker = &mut Broker::start();
    let source = broker.create_topic("outage", 2);
    let [early, late] = [(); 2].map(|()| Site::new(&[("harness_config.yaml", "commit_seconds: 1")]));
    send(&plain_producer(broker), "outage", 0, healthy(0..5));
    let running = early.serve(&[&source]);
    running.await_rows(COUNTS, json!([[5, 0, 0]]));

    broker.kill();
    let started_meanwhile = late.serve(&[&source]);
    assert_has(&Site::new(&[]).error(&["ingest", &source]), &["no answer from the brokers", "refused"]);
    for server in [&running, &started_meanwhile] {
        server.await_problem(&source, "the brokers");
    }
    broker.start_again();
    send(&plain_producer(broker), "outage", 0, healthy(5..8));
    for server in [&running, &started_meanwhile] {
        server.await_rows(COUNTS, json!([[8, 0, 0]]));
        server.await_health();
    }
    drop(started_meanwhile);

    broker.delete_topic("outage");
    broker.create_topic("outage", 2);
    send(&plain_producer(broker), "outage", 0, healthy(20..22));
    running.await_problem(&source, "--accept-gaps");
    assert_eq!(running.rows(COUNTS), json!([[8, 0, 0]]));
    drop(running);
    let server = early.serve(&[&source, "--accept-gaps"]);
    server.await_rows(COUNTS, json!([[10, 0, 0]]));
    server.await_rows(&format!("{GAPS} ORDER BY 2"), json!([["topic_replaced", 0, null], ["topic_replaced", 8, null]]));
}
