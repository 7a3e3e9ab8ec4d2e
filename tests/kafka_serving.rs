//! `serve` with a real broker: following a topic, publishing, and the Python client's tests.

use std::process::Command;
use std::time::Duration;

use rdkafka::admin::NewPartitions;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::broker::{Broker, TIMEOUT};
use crate::server::{call, eventually, fresh, suggestion, unix_now};
use crate::site::{Site, TASKS, healthy};

const COUNTS: &str = "SELECT sum(accepted), sum(duplicates), sum(rejected) FROM commits";

#[test]
fn a_topic_is_followed_through_new_partitions_transactions_and_a_crash() {
    let broker = &Broker::shared();
    let (site, topic) =
        (Site::new(&[("harness_config.yaml", "commit_seconds: 1")]), broker.create_topic("followed", 2));
    let producer: BaseProducer =
        broker.client(&[("transactional.id", "t"), ("topic.metadata.refresh.interval.ms", "200")]).create().unwrap();
    producer.init_transactions(TIMEOUT).unwrap();
    let produce = |partition, numbers, is_kept| {
        producer.begin_transaction().unwrap();
        for step in healthy(numbers) {
            producer.send(BaseRecord::<(), _>::to("followed").partition(partition).payload(&step.to_string())).unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
        if is_kept { producer.commit_transaction(TIMEOUT) } else { producer.abort_transaction(TIMEOUT) }.unwrap();
    };
    produce(0, 0..10, true);
    let server = site.serve(&[&topic]);
    produce(1, 900..950, false);
    produce(1, 10..20, true);
    server.await_rows(COUNTS, json!([[20, 0, 0]]));
    eventually("it has caught up", || (server.get("/healthz")["catching_up"] == false).then_some(()));

    let (admin, options) = broker.admin();
    futures::executor::block_on(admin.create_partitions([&NewPartitions::new("followed", 3)], &options)).unwrap();
    eventually("the partition exists", || producer.client().fetch_watermarks("followed", 2, TIMEOUT).ok());
    produce(2, 20..30, true);
    server.await_rows(COUNTS, json!([[30, 0, 0]]));
    produce(0, 30..40, true);
    server.end_with(Signal::KILL);
    produce(2, 40..50, true);
    let server = site.serve(&[&topic]);
    server.await_rows(COUNTS, json!([[50, 0, 0]]));

    let (monitor, mut partitions): (BaseConsumer, _) =
        (broker.client(&[("group.id", "rrsi")]).create().unwrap(), TopicPartitionList::new());
    partitions.add_partition("followed", 2);
    let reported = || monitor.committed_offsets(partitions.clone(), TIMEOUT).ok()?.elements()[0].offset().to_raw();
    eventually("lag monitors are told", || reported().filter(|offset| *offset >= 21));
}

/// Keys and values, with null for a tombstone.
fn messages(broker: &Broker, topic: &str) -> impl Iterator<Item = (String, Value)> + use<> {
    let (consumer, mut start): (BaseConsumer, _) =
        (broker.client(&[("group.id", "test")]).create().unwrap(), TopicPartitionList::new());
    start.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&start).unwrap();
    std::iter::repeat_with(move || {
        let message = eventually("a message", || consumer.poll(Duration::from_millis(200))?.ok());
        let value = message.payload().map_or(Value::Null, |payload| serde_json::from_slice(payload).unwrap());
        (String::from_utf8(message.key().unwrap().to_vec()).unwrap(), value)
    })
}

#[test]
fn views_decisions_and_configs_are_published() {
    let broker = &Broker::shared();
    for topic in ["health", "decided", "served"] {
        broker.create_topic(topic, 1);
    }
    let publish = format!(
        "publish: {{brokers: '{}', topics: {{tool_health: health, decisions: decided, configs: served}}}}",
        broker.address
    );
    let site = Site::new(&[("task_config.yaml", TASKS), ("harness_config.yaml", &publish)]);
    let too_long = site.write("s.json", suggestion("query", json!({"timeout_ms": 99_000}), "cost").to_string());
    site.json(&["propose", too_long]);

    let server = site.serve(&[]);
    let (mut health, mut decided) = (messages(broker, "health"), messages(broker, "decided"));
    let (key, decision) = decided.next().unwrap();
    assert_eq!((key.as_str(), &decision["decision"]), ("s1", &json!("reject")));
    let (key, config) = messages(broker, "served").next().unwrap();
    assert_eq!((key.as_str(), &config["version"]), ("shop", &server.flag("a")["variant"]));

    server.send([
        fresh("old", json!({"timestamp": unix_now() - 42, "tool_call": {"name": "fading"}})),
        fresh(1, call("Error: no", 5)),
    ]);
    assert!(health.any(|(_, row)| row["tool"] == "query" && row["tool_errors"] == 1));
    assert!(health.any(|(key, row)| row.is_null() && key == r#"{"agent":"shop","tool":"fading","period":"1m"}"#));

    drop(server);
    site.json(&["propose", too_long]);
    let _server = site.serve(&[]);
    assert_eq!(decided.next().unwrap().0, "s2");
}

#[test]
fn python_tests() {
    let broker = &Broker::shared();
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let environment = Command::new(format!("{root}/tests/python-env")).output().unwrap();
    assert!(environment.status.success(), "{}", String::from_utf8_lossy(&environment.stderr));
    let mut pytest = Command::new(format!("{}/bin/python", String::from_utf8(environment.stdout).unwrap().trim()));
    pytest.current_dir(root).args(["-m", "pytest", "-q", "tests/python"]);
    let output = pytest
        .env("RRSI", env!("CARGO_BIN_EXE_rrsi"))
        .env("XDG_CACHE_HOME", crate::site::MODEL_CACHE)
        .env("KAFKA_TOPIC", broker.create_topic("from-python", 2))
        .env("MONITORED_TOPIC", broker.create_topic("monitored", 2))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}
