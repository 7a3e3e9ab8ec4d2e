//! Kafka as a source, against a real broker.

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer as _, ThreadedProducer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::broker::{Broker, PASSWORD, TIMEOUT};
use crate::oracle::{Fleet, PRICES};
use crate::site::{START, Site, assert_has, healthy, step, with};
use crate::views::check_sql;

type Producer = ThreadedProducer<DefaultProducerContext>;

pub fn send(producer: &Producer, topic: &str, partition: i32, messages: impl IntoIterator<Item = impl ToString>) {
    for message in messages.into_iter().map(|message| message.to_string()) {
        producer.send(BaseRecord::<(), _>::to(topic).partition(partition).payload(&message)).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
}

pub fn plain_producer(broker: &Broker) -> Producer {
    broker.client(&[("enable.idempotence", "true")]).create().unwrap()
}

#[test]
fn every_codec_and_partition_is_read_once() {
    let broker = &Broker::shared();
    let (site, fleet) = (Site::new(&[("prices.yaml", PRICES)]), Fleet::new(2, 300));
    // The fifth partition stays empty.
    let source = broker.create_topic("codecs", 5);
    let quarters: Vec<_> = fleet.lines.chunks(fleet.lines.len().div_ceil(4)).collect();
    for (partition, codec) in ["gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        let producer = broker.client(&[("compression.codec", codec), ("enable.idempotence", "true")]).create().unwrap();
        send(&producer, "codecs", partition as i32, quarters[partition]);
        if partition % 2 == 1 {
            assert_eq!(
                site.counts(&source),
                [(quarters[partition - 1].len() + quarters[partition].len()) as u64, 0, 0]
            );
        }
    }
    // The same cluster by another name.
    assert_eq!(site.counts(&source.replace("127.0.0.1", "localhost")), [0, 0, 0]);
    check_sql(&fleet, &site);

    let monitor: BaseConsumer = broker.client(&[("group.id", "rrsi")]).create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition("codecs", 3);
    let committed = monitor.committed_offsets(partitions, TIMEOUT).unwrap();
    assert_eq!(committed.elements()[0].offset(), Offset::Offset(quarters[3].len() as i64));
    // The group's offsets are for monitors only: another folder reads it all.
    assert_eq!(Site::new(&[]).counts(&source), [fleet.lines.len() as u64, 0, 0]);
    assert_has(&site.error(&["ingest", &source.replace("codecs", "absent")]), &["no such topic"]);
}

#[test]
fn each_message_stands_alone() {
    let broker = &Broker::shared();
    let (site, source, producer) = (Site::new(&[]), broker.create_topic("messages", 1), plain_producer(broker));
    let untimed = format!("{:#}", with(step(0, "query", "1", 5), json!({"timestamp": null})));
    for (payload, seconds) in [(Some("{\"session_id\":"), 0), (Some(&untimed), 1), (Some(&untimed), 2), (None, 3)] {
        let record = BaseRecord::<str, str> {
            payload,
            ..BaseRecord::to("messages").key("k").timestamp((START + seconds) * 1000)
        };
        producer.send(record).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
    assert_eq!([site.counts(&source), site.counts(&source)], [[1, 1, 1], [0, 0, 0]]);
    assert_eq!(site.rows("SELECT ts, ts_source FROM steps"), json!([["2026-09-21T14:13:21Z", "kafka"]]));
    assert_eq!(site.rows("SELECT source, position FROM rejected"), json!([[format!("{source}#0"), 0]]));
}

#[test]
fn only_committed_transactions_count() {
    let broker = &Broker::shared();
    let (site, source) = (Site::new(&[]), broker.create_topic("transactions", 1));
    let producer: Producer =
        broker.client(&[("transactional.id", "t"), ("transaction.timeout.ms", "600000")]).create().unwrap();
    producer.init_transactions(TIMEOUT).unwrap();
    let begin = |steps| {
        producer.begin_transaction().unwrap();
        send(&producer, "transactions", 0, healthy(steps));
    };
    begin(0..3);
    producer.commit_transaction(TIMEOUT).unwrap();
    begin(3..8);
    producer.abort_transaction(TIMEOUT).unwrap();
    begin(8..10);
    assert_eq!(site.counts(&source), [3, 0, 0]);
    producer.commit_transaction(TIMEOUT).unwrap();
    // The broker takes the next transaction only once the last one's marker is written.
    begin(10..11);
    assert_eq!([site.counts(&source), site.counts(&source)], [[2, 0, 0], [0, 0, 0]]);
    producer.abort_transaction(TIMEOUT).unwrap();
}

#[test]
fn tls_and_sasl_settings_are_passed_through() {
    let broker = &Broker::shared();
    let site = Site::new(&[]);
    let source = broker.create_topic("secure", 1).replace(&broker.address, &broker.secure_address);
    send(&plain_producer(broker), "secure", 0, healthy(0..3));
    let configure = |changes: Value| {
        let settings = json!({
            "security.protocol": "sasl_ssl", "sasl.mechanism": "PLAIN", "sasl.username": "rrsi", "sasl.password": PASSWORD,
            "ssl.ca.location": broker.certificate(),
        });
        site.write("config/harness_config.yaml", json!({"kafka": with(settings, changes)}).to_string());
    };
    for (changes, expected) in [
        (json!({"sasl.password": "hunter2"}), "Invalid username or password"),
        (json!({"ssl.ca.location": "probe"}), "certificate verify failed"),
        (json!({"sasl.pasword": "hunter2"}), "kafka.sasl.pasword"),
        (json!({"isolation.level": "read_uncommitted"}), "cannot be set"),
    ] {
        configure(changes);
        let error = site.error(&["ingest", &source]);
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
    configure(json!({}));
    let error = site.error(&["ingest", &source.replace("//", "//rrsi:hunter2@")]);
    assert!(error.contains("harness_config.yaml") && !error.contains("hunter2"), "{error}");
    assert_eq!(site.counts(&source), [3, 0, 0]);
}
