//! A Kafka topic, read to the end that it had when reading began.
//!
//! Partitions are assigned by hand at the offsets of our last commit. The group's offsets are
//! never read; one reader writes them afterwards, for lag monitors.

mod client;
mod follow;
mod lag;
mod partition;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use rrsi_model::config::is_topic_name;
use rrsi_model::intake::Mark;

use self::client::Client;
pub use self::client::explain_setting;
pub use self::follow::follow;
pub use self::lag::LagReporter;
use self::partition::{Partition, START_OVER};
use super::{CHUNK_BYTES, Feed};
use crate::site::Site;

const POLL: Duration = Duration::from_millis(100);
/// A broker that sends nothing for this long, with messages still due, has gone.
const MAX_SILENCE: Duration = Duration::from_secs(60);
/// All partitions together hold no more than this before it is passed on.
const MAX_HELD_BYTES: usize = 8 * CHUNK_BYTES;

#[derive(Clone, Debug)]
pub struct Topic {
    brokers: String,
    name: String,
    had_credentials: bool,
}

impl Topic {
    pub fn new(address: &str) -> Self {
        let public = address.rsplit_once('@').map_or(address, |(_, public)| public);
        let (brokers, name) = public.split_once('/').unwrap_or((public, ""));
        Self { brokers: brokers.into(), name: name.trim_end_matches('/').into(), had_credentials: public != address }
    }

    /// Fails only for a fault in the address or the settings, since it reaches no broker yet.
    pub(super) fn connect(&self, site: &Site) -> Result<Arc<Client>> {
        ensure!(!self.had_credentials, "credentials go under `kafka` in harness_config.yaml, not in the address");
        ensure!(!self.brokers.is_empty() && is_topic_name(&self.name), "expected kafka://host:port/topic");
        Client::connect(&self.brokers, &site.config.harness.kafka).map(Arc::new)
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "kafka://{}/{}", self.brokers, self.name)
    }
}

/// The first reader reports for all.
pub fn read(topic: &Topic, feed: &Feed<'_>) -> Result<Option<LagReporter>> {
    let client = topic.connect(feed.site)?;
    let mut partitions = find_partitions(&client, topic, feed)?;
    assign(&client, &topic.name, partitions.iter().filter(|(_, partition)| !partition.is_done))?;
    feed.bar.inc_length(partitions.values().map(Partition::remaining).sum());

    let outcome = consume(&client, &topic.name, &mut partitions, feed);
    partitions.values_mut().try_for_each(|partition| partition.pass_on(feed))?;
    outcome?;
    client.consumer.unassign()?;
    LagReporter::new(&client, topic, feed)
}

/// Counted from the topic's place among the sources, so that many small topics are spread too.
fn is_ours(partition: i32, Feed { origin, reader, .. }: &Feed<'_>) -> bool {
    (origin + partition as usize) % reader.of == reader.index
}

/// By cluster, not by address: a broker has many names, and a name may get a new cluster.
fn key_prefix(client: &Client, topic: &Topic) -> Result<String> {
    Ok(format!("kafka:{}/{}/", client.cluster_id()?, topic.name))
}

fn offset_list(topic: &str, offsets: impl IntoIterator<Item = (i32, i64)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (id, offset) in offsets {
        list.add_partition_offset(topic, id, Offset::Offset(offset))?;
    }
    Ok(list)
}

fn assign<'p>(client: &Client, topic: &str, partitions: impl Iterator<Item = (&'p i32, &'p Partition)>) -> Result<()> {
    let starts = partitions.map(|(id, partition)| (*id, partition.first_offset));
    Ok(client.consumer.assign(&offset_list(topic, starts)?)?)
}

fn find_partitions(client: &Client, topic: &Topic, feed: &Feed<'_>) -> Result<BTreeMap<i32, Partition>> {
    let ids = client.partitions(&topic.name)?;
    let prefix = key_prefix(client, topic)?;
    for stored in feed.positions.keys().filter_map(|key| key.strip_prefix(&prefix)?.parse().ok()) {
        ensure!(ids.contains(&stored), "partition {stored} is gone, so the topic was made again; {START_OVER}");
    }
    let partition = |id: i32| {
        let key = format!("{prefix}{id}");
        let stored = feed.positions.get(&key).and_then(Mark::kafka);
        let partition = Partition::new(key, format!("{topic}#{id}"), stored, client.offsets(&topic.name, id)?);
        Ok((id, partition.with_context(|| format!("partition {id}"))?))
    };
    ids.iter().copied().filter(|id| is_ours(*id, feed)).map(partition).collect()
}

fn consume(client: &Client, topic: &str, partitions: &mut BTreeMap<i32, Partition>, feed: &Feed<'_>) -> Result<()> {
    let mut unfinished = partitions.values().filter(|partition| !partition.is_done).count();
    let (mut held_bytes, mut silent_since) = (0, None);
    while unfinished > 0 {
        let event = client.consumer.poll(POLL);
        let id = match &event {
            Some(Ok(message)) => message.partition(),
            Some(Err(KafkaError::PartitionEOF(id))) => *id,
            Some(Err(_)) | None => {
                event.as_ref().and_then(|event| event.as_ref().err()).map_or(Ok(()), |error| client.check(error))?;
                if silent_since.get_or_insert_with(Instant::now).elapsed() > MAX_SILENCE {
                    bail!("the brokers sent nothing for {} s{}", MAX_SILENCE.as_secs(), client.last_problem());
                }
                continue;
            }
        };
        silent_since = None;
        let Some(partition) = partitions.get_mut(&id).filter(|partition| !partition.is_done) else { continue };
        if let Some(Ok(message)) = &event {
            partition.add(message).with_context(|| format!("partition {id}"))?;
            held_bytes += message.payload_len();
        } else {
            partition.finish_at(client.position(topic, id)?);
        }
        if partition.is_done {
            unfinished -= 1;
            client.pause(topic, id)?;
        }
        if partition.is_done || partition.is_full() {
            partition.pass_on(feed)?;
        }
        if held_bytes >= MAX_HELD_BYTES {
            partitions.values_mut().try_for_each(|partition| partition.pass_on(feed))?;
            held_bytes = 0;
        }
    }
    Ok(())
}
