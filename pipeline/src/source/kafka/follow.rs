//! A Kafka topic, read for as long as `serve` runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdkafka::Message;
use rdkafka::consumer::CommitMode;
use rdkafka::error::KafkaError;
use rrsi_model::intake::Mark;

use super::client::Client;
use super::partition::Partition;
use super::{LagReporter, MAX_HELD_BYTES, Topic, assign, find_partitions, is_ours};
use crate::source::{Feed, Follower};

/// A reader that has caught up rests this long, so that its next chunk is worth its fixed cost.
const LINGER: Duration = Duration::from_millis(5);
const TOMBSTONE_BYTES: usize = 64;
const IDLE_POLL: Duration = Duration::from_millis(500);
/// How often the brokers are asked where the topic ends, and the group is told where we are.
const SURVEY_EVERY: Duration = Duration::from_secs(5);

/// Returns when this reader has gained a partition, to be called again. `positions` then says what was passed on.
pub fn follow(
    topic: &Topic,
    feed: &Feed<'_>,
    follower: &Follower,
    positions: &mut BTreeMap<String, Mark>,
) -> Result<()> {
    let client = topic.connect(feed.site)?;
    let (surveyed, partitions) = (Instant::now(), find_partitions(&client, topic, feed)?);
    assign(&client, &topic.name, partitions.iter())?;
    follower.note_problem(None);

    let lag = LagReporter::new(&client, topic, feed)?;
    let mut reader = Reading { client, topic: &topic.name, feed, follower, partitions, surveyed, lag };
    let outcome = reader.consume();
    reader.pass_on()?;
    positions
        .extend(reader.partitions.values().map(|partition| (partition.key.clone(), Mark::Kafka(partition.mark()))));
    outcome
}

struct Reading<'a> {
    client: Arc<Client>,
    topic: &'a str,
    feed: &'a Feed<'a>,
    follower: &'a Follower,
    partitions: BTreeMap<i32, Partition>,
    /// When the partitions had the ends that they are being read to.
    surveyed: Instant,
    lag: Option<LagReporter>,
}

impl Reading<'_> {
    fn consume(&mut self) -> Result<()> {
        let mut next_survey = Instant::now() + SURVEY_EVERY;
        while !self.feed.inlet.is_closed() {
            let has_caught_up = self.gather()?;
            self.pass_on()?;
            if has_caught_up {
                std::thread::sleep(LINGER);
            }
            let has_read_to_ends = self.partitions.values().all(|partition| partition.is_done);
            if has_read_to_ends {
                self.follower.note_read_up_to(self.surveyed);
            }
            if Instant::now() >= next_survey {
                if !self.survey(has_read_to_ends)? {
                    break;
                }
                self.lag.iter_mut().try_for_each(|lag| lag.update(CommitMode::Async))?;
                next_survey = Instant::now() + SURVEY_EVERY;
            }
        }
        Ok(())
    }

    /// Whether it took all that had been fetched.
    fn gather(&mut self) -> Result<bool> {
        let (mut wait, mut held_bytes) = (IDLE_POLL, 0);
        while held_bytes < MAX_HELD_BYTES {
            let Some(event) = self.client.consumer.poll(std::mem::take(&mut wait)) else { return Ok(true) };
            match event {
                Ok(message) => {
                    let Some(partition) = self.partitions.get_mut(&message.partition()) else { continue };
                    partition.add(&message).with_context(|| format!("partition {}", message.partition()))?;
                    // Tombstones count too, or a flood of them would never end this loop.
                    held_bytes += message.payload_len().max(TOMBSTONE_BYTES);
                    if partition.is_full() {
                        partition.pass_on(self.feed)?;
                    }
                }
                Err(KafkaError::PartitionEOF(id)) => {
                    let position = self.client.position(self.topic, id)?;
                    self.partitions.get_mut(&id).into_iter().for_each(|partition| partition.finish_at(position));
                }
                Err(error) => self.client.check(&error)?,
            }
        }
        Ok(false)
    }

    fn pass_on(&mut self) -> Result<()> {
        self.partitions.values_mut().try_for_each(|partition| partition.pass_on(self.feed))
    }

    /// False if there is a new partition. Brokers that do not answer are waited for.
    fn survey(&mut self, has_read_to_ends: bool) -> Result<bool> {
        let asked = Instant::now();
        let ends = match self.client.ends(self.topic) {
            Ok(ends) => ends,
            Err(error) => {
                self.client.check(&error)?;
                self.follower
                    .note_problem(Some(format!("the brokers do not answer ({error}){}", self.client.last_problem())));
                return Ok(true);
            }
        };
        self.follower.note_problem(None);
        if ends.keys().any(|id| is_ours(*id, self.feed) && !self.partitions.contains_key(id)) {
            return Ok(false);
        }
        if has_read_to_ends {
            self.surveyed = asked;
            self.partitions.iter_mut().for_each(|(id, partition)| partition.aim_at(ends.get(id).copied().unwrap_or(0)));
        }
        Ok(true)
    }
}
