//! The partitions of a topic that one reader is assigned, from the offsets of our last commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::message::BorrowedMessage;
use rrsi_model::intake::{KafkaOffset, Offset, TopicId};

use super::client::Client;
use super::partition::{Partition, Watermarks};
use super::{Topic, key_prefix, offset_list};
use crate::feed::Feed;

const HOW_TO_GO_ON: &str = "to record this gap and go on with what the topic holds, start again with --accept-gaps";

pub struct Assignment<'a> {
    pub client: Arc<Client>,
    pub topic: &'a str,
    pub topic_id: Option<TopicId>,
    pub feed: &'a Feed,
    pub partitions: BTreeMap<i32, Partition>,
    /// Those that a topic which was made again no longer has.
    gone: Vec<Partition>,
}

impl<'a> Assignment<'a> {
    pub fn find(topic: &'a Topic, feed: &'a Feed) -> Result<Self> {
        let client = topic.connect(&feed.settings)?;
        let ids = client.partitions(&topic.name)?;
        let topic_id = client.topic_id(&topic.name)?;
        let prefix = key_prefix(&client, topic)?;
        let (partitions, gone) = Default::default();
        let mut assignment = Self { client, topic: &topic.name, topic_id, feed, partitions, gone };
        let offsets = feed.offsets.lock().clone();
        let stored =
            offsets.iter().filter_map(|(key, offset)| Some((key.strip_prefix(&prefix)?.parse().ok()?, *offset)));
        let stored: BTreeMap<i32, Offset> = stored.collect();
        let of_this_topic = stored.values().filter_map(Offset::kafka).filter(|offset| offset.topic_id == topic_id);
        let first_partitions = of_this_topic.map(|offset| offset.first_partitions).min();
        let partitions = ids.len() as i32;
        let open = |id: i32, (start, end)| {
            let added = first_partitions.filter(|count| id >= *count);
            let unread =
                added.map(|first_partitions| Offset::Kafka(KafkaOffset { first_partitions, ..KafkaOffset::default() }));
            let offset = stored.get(&id).copied().or(unread);
            let watermarks = Watermarks { topic_id, partitions, start, end };
            let partition = Partition::new(format!("{prefix}{id}"), format!("{topic}#{id}"), offset, watermarks);
            // One that is new has no offset to set aside.
            let is_set_aside = |offset: &Offset| matches!(offset, Offset::KafkaSetAside(_));
            let starts_over = stored.get(&id).map_or_else(|| stored.values().any(is_set_aside), is_set_aside);
            check_gap(id, &partition, feed.settings.accepts_gaps || starts_over).map(|()| partition)
        };
        for (id, offset) in stored.iter().filter_map(|(id, offset)| Some((*id, offset.kafka()?))) {
            if offset.next_offset > 0 && assignment.is_ours(id) && !ids.contains(&id) {
                // A broker's answer can be incomplete.
                ensure!(topic_id.is_none() || offset.topic_id != topic_id, "the brokers do not list partition {id}");
                assignment.gone.push(open(id, (0, 0))?);
            }
        }
        for id in ids {
            if assignment.is_ours(id) {
                assignment.partitions.insert(id, open(id, assignment.client.offsets(&topic.name, id)?)?);
            }
        }
        Ok(assignment)
    }

    /// Counted from the topic's place among the sources, so that many small topics are spread too.
    pub fn is_ours(&self, partition: i32) -> bool {
        (self.feed.origin + partition as usize) % self.feed.readers == self.feed.index
    }

    pub fn assign(&self, is_wanted: impl Fn(&Partition) -> bool) -> Result<()> {
        let wanted = self.partitions.iter().filter(|(_, partition)| is_wanted(partition));
        let starts = wanted.map(|(id, partition)| (*id, partition.first_offset));
        Ok(self.client.consumer.assign(&offset_list(self.topic, starts)?)?)
    }

    pub fn add(&mut self, message: &BorrowedMessage<'_>) -> Result<()> {
        let id = message.partition();
        let Some(partition) = self.partitions.get_mut(&id) else { return Ok(()) };
        if partition.add(message.offset(), message.timestamp().to_millis(), message.payload().unwrap_or_default()) {
            return if partition.is_full() { pass_on(partition, self.feed) } else { Ok(()) };
        }
        let first_offset = partition.first_offset;
        check_gap(id, partition, self.feed.settings.accepts_gaps).inspect_err(|_| drop(self.partitions.remove(&id)))?;
        self.client.seek(self.topic, id, first_offset)
    }

    pub fn finish(&mut self, id: i32) -> Result<()> {
        let position = self.client.position(self.topic, id)?;
        self.partitions.get_mut(&id).into_iter().for_each(|partition| partition.finish_at(position));
        Ok(())
    }

    pub fn pass_on(&mut self) -> Result<()> {
        self.partitions.values_mut().chain(&mut self.gone).try_for_each(|partition| pass_on(partition, self.feed))
    }

    pub fn offsets(&self) -> impl Iterator<Item = (String, Offset)> {
        let all = self.partitions.values().chain(&self.gone);
        all.map(|partition| (partition.key.clone(), Offset::Kafka(partition.offset())))
    }
}

fn check_gap(id: i32, partition: &Partition, is_accepted: bool) -> Result<()> {
    let Some(gap) = partition.gap() else { return Ok(()) };
    ensure!(is_accepted, "partition {id}: {}; {HOW_TO_GO_ON}", gap.description);
    tracing::warn!(source = gap.source, "{}: {}; going on, and recording it in `gaps`", gap.source, gap.description);
    Ok(())
}

fn pass_on(partition: &mut Partition, feed: &Feed) -> Result<()> {
    let Some(chunk) = partition.take_chunk(feed.origin) else { return Ok(()) };
    feed.settings.progress.done.fetch_add(chunk.records() as u64, Ordering::Relaxed);
    Ok(feed.inlet.push(chunk)?)
}
