//! Writes the live views and the journal to Kafka topics, at least once.
//!
//! A view's row is a message keyed by its labels, and a tombstone when it is gone, so a compacted
//! topic holds the view. The journal goes on after a restart from the last entry that the brokers took.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};
use rrsi_config::{Publish, Stream};
use rrsi_sources::kafka::explain_setting;
use rrsi_store::catalog::Catalog;
use rrsi_support::backoff::Backoff;

use crate::journal_stream::journal_changes;
use crate::server::{Part, Server};
use crate::views::{Cursor, Interruption};

const EVERY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(10);
const ROWS_AT_ONCE: usize = 50_000;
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
    let mut views = (None, BTreeMap::new());
    let mut backoff = Backoff::up_to(LONGEST_RETRY_WAIT);
    loop {
        let wanted = server.context().config.harness.publish.clone();
        if views.0 != wanted {
            views = (wanted.clone(), BTreeMap::new());
        }
        let problem = wanted.and_then(|publish| publish_until_edited(server, &publish, &mut views.1).err());
        let pause = if problem.is_some() { backoff.next_wait() } else { EVERY };
        server.note_problem(Part::Publishing, problem.map(|error| format!("cannot publish to Kafka: {error:#}")));
        std::thread::sleep(pause);
    }
}

/// `cursors` are by the name of the view.
fn publish_until_edited(server: &Server, publish: &Publish, cursors: &mut BTreeMap<String, Cursor>) -> Result<()> {
    let context = server.context();
    let own = context.config.harness.kafka.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let settings = DEFAULTS.into_iter().chain(own).chain([("bootstrap.servers", publish.brokers.as_str())]);
    let settings: ClientConfig = settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let producer: BaseProducer<DeliveryFailure> =
        settings.create_with_context(DeliveryFailure::default()).map_err(explain_setting)?;
    let catalog = Catalog::open(&context.folder)?;
    while server.context.borrow().config.harness.publish.as_ref() == Some(publish) {
        // A view that cannot be followed holds up no other stream.
        let mut unavailable = None;
        for (name, topic) in &publish.topics {
            if let Some(stream) = Stream::from_name(name).filter(|stream| !stream.is_view()) {
                publish_journal(&producer, &catalog, stream, topic)?;
                continue;
            }
            let cursor = cursors.entry(name.clone()).or_insert_with(|| server.feed.subscribe(name));
            match cursor.peek(ROWS_AT_ONCE) {
                Ok((changes, position)) => {
                    // What was not taken is still a change in the next round.
                    send(&producer, topic, changes.iter().map(|change| (&*change.key, change.row.as_deref())))?;
                    cursor.advance(position);
                }
                Err(Interruption::Failed(problem)) => unavailable = Some(format!("cannot publish to Kafka: {problem}")),
                Err(Interruption::FellBehind) => *cursor = server.feed.subscribe(name),
            }
        }
        server.note_problem(Part::Publishing, unavailable);
        std::thread::sleep(EVERY);
    }
    Ok(())
}

fn publish_journal(
    producer: &BaseProducer<DeliveryFailure>,
    catalog: &Catalog,
    stream: Stream,
    topic: &str,
) -> Result<()> {
    let destination = format!("{stream}:{topic}");
    let published = catalog.mailbox().published(&destination)?;
    let mut after = published;
    let updates = journal_changes(catalog, &mut after, &[stream].into())?;
    let messages = Vec::from_iter(updates.into_iter().map(|update| (update.subject, update.value.to_string())));
    send(producer, topic, messages.iter().map(|(key, value)| (key.as_str(), Some(value.as_str()))))?;
    if after > published {
        catalog.mailbox().set_published(&destination, after)?;
    }
    Ok(())
}

/// Each message is a key and a payload. Returns once the brokers have taken all of them.
fn send<'m>(
    producer: &BaseProducer<DeliveryFailure>,
    topic: &str,
    messages: impl Iterator<Item = (&'m str, Option<&'m str>)>,
) -> Result<()> {
    for (key, payload) in messages {
        let mut record = BaseRecord { payload, ..BaseRecord::to(topic).key(key) };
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
