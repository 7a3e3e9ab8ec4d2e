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

/// Messages are gathered for this long at most, so that a chunk is worth its fixed cost.
const LINGER: Duration = Duration::from_millis(20);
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
                self.lag.iter_mut().try_for_each(|lag| lag.update(CommitMode::Async))?;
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
