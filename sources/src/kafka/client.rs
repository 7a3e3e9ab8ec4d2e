//! A consumer with our settings, whose errors say what the broker or the network said.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};
use rrsi_model::intake::TopicId;

use super::topic_id;

const ATTEMPT: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// The user may change these.
const DEFAULTS: [(&str, &str); 7] = [
    ("client.id", "rrsi"),
    ("group.id", "rrsi"),
    // The default of a second starves a consumer that empties its queue quickly.
    ("fetch.queue.backoff.ms", "5"),
    // Each worker has a consumer, and by default each would hold 64 MiB. This bounds a fetch too.
    ("queued.max.messages.kbytes", "8192"),
    // The end of a partition is noticed only when a fetch comes back empty.
    ("fetch.wait.max.ms", "50"),
    // Bounds the wait for a group coordinator, which only lag monitors need.
    ("session.timeout.ms", "6000"),
    ("check.crcs", "true"),
];

/// Counting each record once depends on these.
const FIXED: [(&str, &str); 6] = [
    // Our offsets are in our commit; the group's must never run ahead of them.
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    // The default would skip ahead in silence once retention has passed our offset.
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    // Offsets have gaps, so waiting for the one before the end could hang.
    ("enable.partition.eof", "true"),
    ("allow.auto.create.topics", "false"),
];

#[derive(Default)]
pub struct LastError {
    last: Mutex<Option<String>>,
}

impl ClientContext for LastError {
    fn error(&self, error: KafkaError, reason: &str) {
        let says_why = !matches!(
            error.rdkafka_error_code(),
            Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF)
        );
        if says_why {
            *self.last.lock() = Some(reason.to_owned());
        }
    }
}

impl ConsumerContext for LastError {}

pub fn explain_setting(error: KafkaError) -> anyhow::Error {
    match error {
        // Its own message repeats the value, which may be a password.
        KafkaError::ClientConfig(_, problem, key, _) => anyhow!("harness_config.yaml: kafka.{key}: {problem}"),
        other => other.into(),
    }
}

pub struct Client {
    pub consumer: BaseConsumer<LastError>,
}

impl Client {
    pub fn connect(brokers: &str, settings: &BTreeMap<String, String>) -> Result<Self> {
        let mut config = ClientConfig::new();
        let own = settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in DEFAULTS.into_iter().chain(own).chain([("bootstrap.servers", brokers)]) {
            let is_fixed = FIXED.iter().any(|(fixed, _)| key.trim_start_matches("topic.") == *fixed);
            ensure!(
                !is_fixed,
                "harness_config.yaml: kafka.{key} cannot be set; counting each record once depends on it"
            );
            config.set(key, value);
        }
        config.extend(FIXED.map(|(key, value)| (key.to_owned(), value.to_owned())));
        Ok(Self { consumer: config.create_with_context(LastError::default()).map_err(explain_setting)? })
    }

    /// Where each partition ends now. One attempt, which takes no message from the consumer.
    pub fn ends(&self, topic: &str) -> KafkaResult<BTreeMap<i32, i64>> {
        let mut latest = TopicPartitionList::new();
        self.fetch_partitions(topic)?
            .into_iter()
            .try_for_each(|id| latest.add_partition_offset(topic, id, rdkafka::Offset::End))?;
        let ends = self.consumer.offsets_for_times(latest, ATTEMPT)?;
        ends.elements()
            .iter()
            .map(|end| end.error().map(|()| (end.partition(), end.offset().to_raw().unwrap_or(0))))
            .collect()
    }

    pub fn partitions(&self, topic: &str) -> Result<Vec<i32>> {
        self.persist(|| self.fetch_partitions(topic))
    }

    fn fetch_partitions(&self, topic: &str) -> KafkaResult<Vec<i32>> {
        let metadata = self.consumer.fetch_metadata(Some(topic), ATTEMPT)?;
        let described =
            metadata.topics().first().ok_or(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopicOrPartition))?;
        match described.error() {
            Some(code) => Err(KafkaError::MetadataFetch(code.into())),
            None => Ok(described.partitions().iter().map(|partition| partition.id()).collect()),
        }
    }

    pub fn topic_id(&self, topic: &str) -> Result<Option<TopicId>> {
        self.persist(|| self.fetch_topic_id(topic))
    }

    /// One attempt.
    pub fn fetch_topic_id(&self, topic: &str) -> KafkaResult<Option<TopicId>> {
        topic_id::fetch(self.consumer.client(), topic, ATTEMPT)
    }

    pub fn seek(&self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        Ok(self.consumer.seek(topic, partition, rdkafka::Offset::Offset(offset), REQUEST_TIMEOUT)?)
    }

    pub fn cluster_id(&self) -> Result<String> {
        self.consumer.client().fetch_cluster_id(REQUEST_TIMEOUT).context("the brokers did not name their cluster")
    }

    /// The first offset, and the one after the last committed message.
    pub fn offsets(&self, topic: &str, partition: i32) -> Result<(i64, i64)> {
        self.persist(|| self.consumer.fetch_watermarks(topic, partition, ATTEMPT))
    }

    pub fn position(&self, topic: &str, partition: i32) -> Result<Option<i64>> {
        let offset = self.consumer.position()?.find_partition(topic, partition).map(|entry| entry.offset());
        Ok(if let Some(rdkafka::Offset::Offset(offset)) = offset { Some(offset) } else { None })
    }

    pub fn pause(&self, topic: &str, partition: i32) -> Result<()> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        Ok(self.consumer.pause(&list)?)
    }

    /// Fails for an error that waiting will not mend.
    pub fn check(&self, error: &KafkaError) -> Result<()> {
        use RDKafkaErrorCode::*;
        match error.rdkafka_error_code() {
            Some(UnknownTopicOrPartition | UnknownTopic | UnknownPartition) => bail!("the brokers have no such topic"),
            Some(AutoOffsetReset | OffsetOutOfRange) => {
                bail!(
                    "messages were deleted while rrsi was reading them{}; the next try says which",
                    self.last_problem()
                )
            }
            Some(Authentication | SaslAuthenticationFailed | SSL | TopicAuthorizationFailed) => {
                bail!("the connection was refused ({error}){}", self.last_problem())
            }
            // librdkafka goes on past a batch that it cannot read, which would lose it.
            Some(BadMessage | BadCompression | InvalidMessage | NotImplemented) => {
                bail!("a batch of messages cannot be read{}", self.last_problem())
            }
            _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => bail!("{error}{}", self.last_problem()),
            _ => Ok(()),
        }
    }

    pub fn last_problem(&self) -> String {
        self.consumer.context().last.lock().as_ref().map(|problem| format!(": {problem}")).unwrap_or_default()
    }

    /// For requests made before any partition is assigned, when polling yields only errors.
    fn persist<T>(&self, request: impl Fn() -> KafkaResult<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            let error = match request() {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            while let Some(Err(reported)) = self.consumer.poll(Duration::from_millis(20)) {
                self.check(&reported)?;
                if started.elapsed() > REQUEST_TIMEOUT {
                    break;
                }
            }
            self.check(&error)?;
            if started.elapsed() > REQUEST_TIMEOUT {
                bail!("no answer from the brokers in {} s ({error}){}", REQUEST_TIMEOUT.as_secs(), self.last_problem());
            }
        }
    }
}
