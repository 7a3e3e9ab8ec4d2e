//! Reads one reader's partitions: to the ends that they had when it began, or for as long as the inlet is open.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rdkafka::Message;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rrsi_operators::intake::Stopped;

use super::assignment::Assignment;
use super::partition::Partition;
use super::{LagReporter, Topic};
use crate::CHUNK_BYTES;
use crate::feed::Feed;

const POLL: Duration = Duration::from_millis(500);
/// A broker that sends nothing for this long, with messages still due, has gone.
const MAX_SILENCE: Duration = Duration::from_secs(60);
/// All partitions together hold no more than this before it is passed on.
const MAX_HELD_BYTES: usize = 8 * CHUNK_BYTES;
/// A reader that has caught up rests this long, so that its next chunk is worth its fixed cost.
const LINGER: Duration = Duration::from_millis(5);
const TOMBSTONE_BYTES: usize = 64;
/// How often the brokers are asked where the topic ends, and the group is told where we are.
const SURVEY_EVERY: Duration = Duration::from_secs(5);

/// When it follows, it also returns once the topic has changed, to be called again from the feed's offsets.
pub fn read(topic: &Topic, feed: &Feed) -> Result<Option<LagReporter>> {
    let surveyed = Instant::now();
    let assignment = Assignment::find(topic, feed)?;
    assignment.assign(|partition| feed.follows() || !partition.is_done)?;
    let unread = assignment.partitions.values().map(Partition::remaining).sum();
    feed.note_problem(None);
    feed.state.lock().lag = Some(unread);
    feed.settings.progress.total.fetch_add(unread, Ordering::Relaxed);
    let lag = LagReporter::new(&assignment.client, topic, feed)?;
    let mut reader = TopicReader { assignment, feed, surveyed, silent_since: None, lag };
    let outcome = reader.consume();
    reader.assignment.pass_on()?;
    feed.offsets.lock().extend(reader.assignment.offsets());
    outcome?;
    reader.assignment.client.consumer.unassign()?;
    Ok(reader.lag)
}

struct TopicReader<'a> {
    assignment: Assignment<'a>,
    feed: &'a Feed,
    /// When the partitions had the ends that they are being read to.
    surveyed: Instant,
    silent_since: Option<Instant>,
    lag: Option<LagReporter>,
}

impl TopicReader<'_> {
    fn has_read_to_ends(&self) -> bool {
        self.assignment.partitions.values().all(|partition| partition.is_done)
    }

    fn consume(&mut self) -> Result<()> {
        let mut next_survey = Instant::now() + SURVEY_EVERY;
        while self.feed.follows() || !self.has_read_to_ends() {
            ensure!(!self.feed.inlet.is_closed(), Stopped);
            let has_caught_up = self.gather()?;
            self.assignment.pass_on()?;
            if !self.feed.follows() {
                if self.silent_since.is_some_and(|since| since.elapsed() > MAX_SILENCE) {
                    let problem = self.assignment.client.last_problem();
                    bail!("the brokers sent nothing for {} s{problem}", MAX_SILENCE.as_secs());
                }
                continue;
            }
            if has_caught_up {
                std::thread::sleep(LINGER);
            }
            if self.has_read_to_ends() {
                self.feed.state.lock().read_up_to = Some(self.surveyed);
            }
            if Instant::now() >= next_survey {
                if !self.survey()? {
                    break;
                }
                self.lag.iter_mut().try_for_each(|lag| lag.update(CommitMode::Async))?;
                next_survey = Instant::now() + SURVEY_EVERY;
            }
        }
        Ok(())
    }

    /// Takes messages until enough are held. Returns whether it took all that had been fetched.
    fn gather(&mut self) -> Result<bool> {
        let client = Arc::clone(&self.assignment.client);
        let follows = self.feed.follows();
        let is_finished = |assignment: &Assignment<'_>, id| {
            !follows && assignment.partitions.get(&id).is_none_or(|partition| partition.is_done)
        };
        let mut wait = POLL;
        let mut held_bytes = 0;
        while held_bytes < MAX_HELD_BYTES {
            let (id, message) = match client.consumer.poll(wait) {
                Some(Ok(message)) => (message.partition(), Some(message)),
                Some(Err(KafkaError::PartitionEOF(id))) => (id, None),
                nothing => {
                    nothing.and_then(Result::err).iter().try_for_each(|error| client.check(error))?;
                    self.silent_since.get_or_insert_with(Instant::now);
                    return Ok(true);
                }
            };
            self.silent_since = None;
            // The live views wait for what is held. Without them, fuller chunks are worth the wait.
            wait = if follows { Duration::ZERO } else { POLL };
            if is_finished(&self.assignment, id) {
                continue;
            }
            match &message {
                Some(message) => self.assignment.add(message)?,
                None => self.assignment.finish(id)?,
            }
            // Tombstones count too, or a flood of them would never end this loop.
            held_bytes += message.map_or(0, |message| message.payload_len().max(TOMBSTONE_BYTES));
            if is_finished(&self.assignment, id) {
                client.pause(self.assignment.topic, id)?;
                if self.has_read_to_ends() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// False if there is a new partition, or the topic was made again. Brokers that do not answer are waited for.
    fn survey(&mut self) -> Result<bool> {
        let asked = Instant::now();
        let has_read_to_ends = self.has_read_to_ends();
        let assignment = &mut self.assignment;
        let client = &assignment.client;
        let (topic_id, ends) =
            match client.fetch_topic_id(assignment.topic).and_then(|id| Ok((id, client.ends(assignment.topic)?))) {
                Ok(found) => found,
                Err(error) => {
                    client.check(&error)?;
                    self.feed
                        .note_problem(Some(format!("the brokers do not answer ({error}){}", client.last_problem())));
                    return Ok(true);
                }
            };
        self.feed.note_problem(None);
        let is_new = |id: &i32| assignment.is_ours(*id) && !assignment.partitions.contains_key(id);
        if topic_id != assignment.topic_id || ends.keys().any(is_new) {
            return Ok(false);
        }
        let unread =
            |(id, end): (&i32, &i64)| Some((end - assignment.partitions.get(id)?.offset().next_offset).max(0) as u64);
        self.feed.state.lock().lag = Some(ends.iter().filter_map(unread).sum());
        if has_read_to_ends {
            self.surveyed = asked;
            for (id, partition) in &mut assignment.partitions {
                partition.aim_at(ends.get(id).copied().unwrap_or(0));
            }
        }
        Ok(true)
    }
}
