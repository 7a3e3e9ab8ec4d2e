//! How far one partition has been read, and the messages not yet passed on.

use anyhow::{Result, ensure};
use rdkafka::Message as _;
use rdkafka::message::BorrowedMessage;
use rrsi_model::intake::{Chunk, Framing, KafkaMark, Mark, Message, Position};
use rrsi_model::time::Time;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::source::{CHUNK_BYTES, Feed};

pub const START_OVER: &str = "to go on with what the topic holds now, run again with --from-start";

pub struct Partition {
    pub key: String,
    source: String,
    /// Where to fetch from: the last message already read, if it is still there to be checked.
    pub first_offset: i64,
    end_offset: i64,
    pub is_done: bool,
    mark: KafkaMark,
    passed_on: Option<KafkaMark>,
    bytes: Vec<u8>,
    messages: Vec<Message>,
}

fn witness(offset: i64, time: Option<Time>, payload: &[u8]) -> Option<(i64, u64)> {
    Some((offset, xxh3_64_with_seed(payload, time.unwrap_or_default().0 as u64)))
}

impl Partition {
    pub fn new(key: String, source: String, stored: Option<KafkaMark>, (start, end): (i64, i64)) -> Result<Self> {
        let mark = stored.unwrap_or(KafkaMark { next_offset: start, witness: None });
        let next = mark.next_offset;
        ensure!(next >= start, "offsets {next} to {} were deleted before rrsi read them; {START_OVER}", start - 1);
        ensure!(
            next <= end,
            "it ends at offset {end}, but rrsi has read to {next}, so it was cut or made again; {START_OVER}"
        );
        let first_offset = mark.witness.map(|(offset, _)| offset).filter(|offset| *offset >= start).unwrap_or(next);
        let (bytes, messages) = Default::default();
        let is_done = first_offset == end;
        Ok(Self { key, source, first_offset, end_offset: end, is_done, mark, passed_on: stored, bytes, messages })
    }

    pub fn remaining(&self) -> u64 {
        (self.end_offset - self.mark.next_offset).max(0) as u64
    }

    pub fn mark(&self) -> KafkaMark {
        self.mark
    }

    /// For a topic that is followed: `is_done` then says whether it has been read to here.
    pub fn aim_at(&mut self, end_offset: i64) {
        if end_offset > self.end_offset {
            (self.end_offset, self.is_done) = (end_offset, self.mark.next_offset >= end_offset);
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() + self.messages.len() * size_of::<Message>() >= CHUNK_BYTES
    }

    /// A tombstone is an empty message: it holds no record, and still moves the offset.
    pub fn add(&mut self, message: &BorrowedMessage<'_>) -> Result<()> {
        let (offset, payload) = (message.offset(), message.payload().unwrap_or_default());
        let milliseconds = message.timestamp().to_millis().filter(|milliseconds| *milliseconds > 0);
        let time = milliseconds.map(|milliseconds| Time(milliseconds.saturating_mul(1000)));
        self.is_done = offset + 1 >= self.end_offset;
        if offset < self.mark.next_offset {
            let is_known = witness(offset, time, payload) == self.mark.witness;
            ensure!(
                is_known,
                "offset {offset} holds another message than before, so the topic was made again; {START_OVER}"
            );
            return Ok(());
        }
        self.mark.next_offset = offset + 1;
        self.bytes.extend_from_slice(payload);
        self.messages.push(Message { end: self.bytes.len(), offset, time });
        Ok(())
    }

    /// Transaction markers and aborted messages take offsets too, so the end may be past the
    /// last message.
    pub fn finish_at(&mut self, position: Option<i64>) {
        self.mark.next_offset = self.mark.next_offset.max(position.unwrap_or(0));
        self.is_done = true;
    }

    pub fn pass_on(&mut self, feed: &Feed<'_>) -> Result<()> {
        if let [before @ .., last] = &self.messages[..] {
            self.mark.witness =
                witness(last.offset, last.time, &self.bytes[before.last().map_or(0, |message| message.end)..]);
        }
        if self.passed_on.replace(self.mark) == Some(self.mark) {
            return Ok(());
        }
        feed.bar.inc(self.messages.len() as u64);
        // The next chunk is likely as large, and growing to that would copy it.
        let room = if self.is_full() { CHUNK_BYTES + CHUNK_BYTES / 16 } else { 0 };
        let mut bytes = std::mem::replace(&mut self.bytes, Vec::with_capacity(room));
        bytes.shrink_to(2 * bytes.len());
        let messages = std::mem::take(&mut self.messages);
        let resume = Position { key: self.key.clone(), mark: Mark::Kafka(self.mark) };
        Ok(feed.inlet.push(Chunk::new(
            feed.origin,
            self.source.clone(),
            bytes,
            Framing::Messages(messages),
            Some(resume),
        ))?)
    }
}
