//! A Kafka topic, read for as long as `serve` runs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdkafka::Message;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rrsi_model::intake::Mark;
use rrsi_store::catalog::Catalog;

use super::client::Client;
use super::partition::Partition;
use super::{MAX_HELD_BYTES, Topic, assign, find_partitions, offset_list};
use crate::source::{Feed, Follower};

/// Messages are gathered for this long at most, so that a chunk is worth its fixed cost.
const LINGER: Duration = Duration::from_millis(20);
const IDLE_POLL: Duration = Duration::from_millis(500);
/// How often the brokers are asked where the topic ends, and the group is told where we are.
const SURVEY_EVERY: Duration = Duration::from_secs(5);

/// Returns when the topic has gained a partition, to be called again. `positions` then says what was passed on.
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

    let mut reader = Reader { client, topic: &topic.name, feed, follower, partitions, surveyed, reported: Vec::new() };
    let outcome = reader.consume();
    reader.pass_on()?;
    positions
        .extend(reader.partitions.values().map(|partition| (partition.key.clone(), Mark::Kafka(partition.mark()))));
    outcome
}

struct Reader<'a> {
    client: Client,
    topic: &'a str,
    feed: &'a Feed<'a>,
    follower: &'a Follower,
    partitions: BTreeMap<i32, Partition>,
    /// When the partitions had the ends that they are being read to.
    surveyed: Instant,
    reported: Vec<(i32, i64)>,
}

impl Reader<'_> {
    fn consume(&mut self) -> Result<()> {
        let mut next_survey = Instant::now() + SURVEY_EVERY;
        while !self.feed.intake.is_closed() {
            self.gather()?;
            self.pass_on()?;
            let has_read_to_ends = self.partitions.values().all(|partition| partition.is_done);
            if has_read_to_ends {
                self.follower.note_read_up_to(self.surveyed);
            }
            if Instant::now() >= next_survey {
                if !self.survey(has_read_to_ends)? {
                    break;
                }
                self.report_offsets()?;
                next_survey = Instant::now() + SURVEY_EVERY;
            }
        }
        Ok(())
    }

    fn gather(&mut self) -> Result<()> {
        let (mut deadline, mut held_bytes) = (None, 0);
        while held_bytes < MAX_HELD_BYTES {
            let wait =
                deadline.map_or(Some(IDLE_POLL), |deadline: Instant| deadline.checked_duration_since(Instant::now()));
            let Some(event) = wait.and_then(|wait| self.client.consumer.poll(wait)) else { break };
            deadline.get_or_insert_with(|| Instant::now() + LINGER);
            match event {
                Ok(message) => {
                    let Some(partition) = self.partitions.get_mut(&message.partition()) else { continue };
                    partition.add(&message).with_context(|| format!("partition {}", message.partition()))?;
                    held_bytes += message.payload_len();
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
        Ok(())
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
        if ends.keys().any(|id| !self.partitions.contains_key(id)) {
            return Ok(false);
        }
        if has_read_to_ends {
            self.surveyed = asked;
            self.partitions.iter_mut().for_each(|(id, partition)| partition.aim_at(ends.get(id).copied().unwrap_or(0)));
        }
        Ok(true)
    }

    /// Only what has been committed, so a lag monitor never shows less than a crash would read again.
    fn report_offsets(&mut self) -> Result<()> {
        let committed = Catalog::open_to_read(&self.feed.site.folder)?.positions()?;
        let offset =
            |(id, partition): (&i32, &Partition)| Some((*id, committed.get(&partition.key)?.kafka()?.next_offset));
        let offsets: Vec<_> = self.partitions.iter().filter_map(offset).collect();
        if offsets != self.reported {
            self.client.consumer.commit(&offset_list(self.topic, offsets.iter().copied())?, CommitMode::Async)?;
            self.reported = offsets;
        }
        Ok(())
    }
}
