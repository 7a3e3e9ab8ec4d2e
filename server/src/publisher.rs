//! Writes the live views and the journal to Kafka topics, at least once.
//!
//! A view's row is a message keyed by its labels, and a tombstone when it is gone, so a compacted
//! topic holds the view. The journal goes on after a restart from the last entry that the brokers took.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};
use rrsi_config::Publish;
use rrsi_model::text::value_text;
use rrsi_sources::kafka::explain_setting;
use rrsi_store::catalog::Catalog;
use rrsi_support::backoff::Backoff;

use crate::server::{Part, Server};
use crate::subscription::{StreamUpdate, ViewSubscription, journal_changes};

const EVERY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);

/// The user's `kafka` settings come after these.
const DEFAULTS: [(&str, &str); 3] = [
    ("client.id", "rrsi"),
    // Keeps a key's messages in order when one is sent again.
    ("enable.idempotence", "true"),
    // Bounds the wait for brokers that are gone; the round is then sent again.
    ("message.timeout.ms", "15000"),
];

/// The first message of a round that the brokers did not take.
#[derive(Default)]
struct DeliveryFailure(Mutex<Option<String>>);

impl ClientContext for DeliveryFailure {}

impl ProducerContext for DeliveryFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = result {
            self.0.lock().get_or_insert_with(|| format!("topic {}: {error}", message.topic()));
        }
    }
}

pub fn run(server: &Server) {
    let mut views = (None, ViewSubscription::default());
    let mut backoff = Backoff::up_to(LONGEST_RETRY_WAIT);
    loop {
        let wanted = server.context().config.harness.publish.clone();
        if views.0 != wanted {
            views = (wanted.clone(), ViewSubscription::default());
        }
        let problem = wanted.and_then(|publish| publish_until_edited(server, &publish, &mut views.1).err());
        let pause = if problem.is_some() { backoff.next_wait() } else { EVERY };
        server.note_problem(Part::Publishing, problem.map(|error| format!("cannot publish to Kafka: {error:#}")));
        std::thread::sleep(pause);
    }
}

fn publish_until_edited(server: &Server, publish: &Publish, views: &mut ViewSubscription) -> Result<()> {
    let context = server.context();
    let own = context.config.harness.kafka.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let settings = DEFAULTS.into_iter().chain(own).chain([("bootstrap.servers", publish.brokers.as_str())]);
    let settings: ClientConfig = settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let producer: BaseProducer<DeliveryFailure> =
        settings.create_with_context(DeliveryFailure::default()).map_err(explain_setting)?;
    let catalog = Catalog::open(&context.folder)?;
    let streams = BTreeSet::from_iter(publish.topics.keys().copied());

    while server.context.borrow().config.harness.publish.as_ref() == Some(publish) {
        for (stream, topic) in publish.topics.iter().filter(|(stream, _)| !stream.is_view()) {
            let destination = format!("{stream}:{topic}");
            let published = catalog.mailbox().published(&destination)?;
            let mut after = published;
            send(&producer, publish, &journal_changes(&catalog, &mut after, &[*stream].into())?)?;
            if after > published {
                catalog.mailbox().set_published(&destination, after)?;
            }
        }
        if let Some(live) = server.driver.views() {
            // What was not taken is still a change in the next round.
            let mut advanced = views.clone();
            send(&producer, publish, &advanced.changes(&live, &streams))?;
            *views = advanced;
        }
        server.note_problem(Part::Publishing, None);
        std::thread::sleep(EVERY);
    }
    Ok(())
}

/// Returns once the brokers have taken all of them.
fn send(producer: &BaseProducer<DeliveryFailure>, publish: &Publish, changes: &[StreamUpdate]) -> Result<()> {
    for StreamUpdate { stream, key, value, .. } in changes {
        let key = value_text(key);
        let payload = value.as_ref().map(ToString::to_string);
        let mut record = BaseRecord { payload: payload.as_ref(), ..BaseRecord::to(&publish.topics[stream]).key(&key) };
        while let Err((error, unsent)) = producer.send(record) {
            if error != KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) {
                return Err(anyhow!("topic {}: {error}", unsent.topic));
            }
            record = unsent;
            producer.poll(POLL);
        }
    }
    while producer.in_flight_count() > 0 {
        producer.poll(POLL);
    }
    producer.context().0.lock().take().map_or(Ok(()), |failure| Err(anyhow!(failure)))
}
