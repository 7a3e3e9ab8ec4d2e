//! How far one partition has been read, and the messages not yet passed on. It calls no broker.

use rrsi_model::intake::{Chunk, Framing, Gap, GapCause, KafkaOffset, Message, Offset, Position, TopicId};
use rrsi_model::time::Time;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::CHUNK_BYTES;

/// A partition as the brokers have it now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Watermarks {
    pub topic_id: Option<TopicId>,
    pub partitions: i32,
    pub start: i64,
    /// The offset after the last committed message.
    pub end: i64,
}

pub struct Partition {
    pub key: String,
    source: String,
    watermarks: Watermarks,
    /// Where to fetch from: the last message already read, if it is still there to be checked.
    pub first_offset: i64,
    pub is_done: bool,
    offset: KafkaOffset,
    gap: Option<Gap>,
    passed_on: Option<KafkaOffset>,
    bytes: Vec<u8>,
    messages: Vec<Message>,
}

fn last_checksum(at: i64, time: Option<Time>, payload: &[u8]) -> Option<(i64, u64)> {
    Some((at, xxh3_64_with_seed(payload, time.unwrap_or_default().0 as u64)))
}

impl Partition {
    /// After a [gap](Self::gap), it goes on from the start of what is there.
    pub fn new(key: String, source: String, stored: Option<Offset>, watermarks: Watermarks) -> Self {
        let passed_on = stored.and_then(|stored| stored.kafka());
        let (gap, bytes, messages) = Default::default();
        let offset = passed_on.unwrap_or(KafkaOffset { next_offset: watermarks.start, ..KafkaOffset::default() });
        let mut partition =
            Self { key, source, watermarks, first_offset: 0, is_done: false, offset, gap, passed_on, bytes, messages };
        let next = offset.next_offset;
        if offset.topic_id.zip(watermarks.topic_id).is_some_and(|(known, now)| known != now) {
            partition.note_replaced("the topic was deleted and made again");
        } else if next > watermarks.end {
            partition.note_replaced(&format!("it ends at offset {}, so it was cut or made again", watermarks.end));
        } else if next < watermarks.start {
            let description = format!("offsets {next} to {} were deleted before rrsi read them", watermarks.start - 1);
            partition.note_gap(GapCause::Deleted, Some(watermarks.start - 1), description);
        } else if let Some(Offset::Kafka(_)) = stored {
            let checkable = offset.last_checksum.map(|(at, _)| at).filter(|at| *at >= watermarks.start);
            partition.resume(offset, checkable.unwrap_or(next));
        } else {
            partition.start_over();
        }
        partition
    }

    fn resume(&mut self, offset: KafkaOffset, first_offset: i64) {
        self.offset = KafkaOffset { topic_id: self.watermarks.topic_id.or(offset.topic_id), ..offset };
        self.first_offset = first_offset;
        self.is_done = first_offset >= self.watermarks.end;
    }

    fn start_over(&mut self) {
        let Watermarks { start, partitions, .. } = self.watermarks;
        self.resume(KafkaOffset { next_offset: start, first_partitions: partitions, ..KafkaOffset::default() }, start);
    }

    fn note_gap(&mut self, cause: GapCause, last_offset: Option<i64>, description: String) {
        let source = self.source.clone();
        let first_offset = Some(self.offset.next_offset);
        self.gap = Some(Gap { source, cause, first_offset, last_offset, description });
        self.start_over();
    }

    fn note_replaced(&mut self, evidence: &str) {
        let description = format!("{evidence}; whatever it held from offset {} on is missing", self.offset.next_offset);
        self.note_gap(GapCause::TopicReplaced, None, description);
    }

    /// Until the next chunk takes it to be recorded. Whoever does not accept it must drop the partition.
    pub fn gap(&self) -> Option<&Gap> {
        self.gap.as_ref()
    }

    pub fn remaining(&self) -> u64 {
        (self.watermarks.end - self.offset.next_offset).max(0) as u64
    }

    pub fn offset(&self) -> KafkaOffset {
        self.offset
    }

    /// For a topic that is followed: `is_done` then says whether it has been read to here.
    pub fn aim_at(&mut self, end_offset: i64) {
        if end_offset > self.watermarks.end {
            self.watermarks.end = end_offset;
            self.is_done = self.offset.next_offset >= end_offset;
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() + self.messages.len() * size_of::<Message>() >= CHUNK_BYTES
    }

    /// A tombstone is an empty message: it holds no record, and still moves the offset.
    /// False if the message shows a gap; fetching must then go back to `first_offset`.
    #[must_use]
    pub fn add(&mut self, at: i64, milliseconds: Option<i64>, payload: &[u8]) -> bool {
        let time = milliseconds.filter(|milliseconds| *milliseconds > 0).map(|since| Time(since.saturating_mul(1000)));
        self.is_done = at + 1 >= self.watermarks.end;
        if at >= self.offset.next_offset {
            self.offset.next_offset = at + 1;
            self.bytes.extend_from_slice(payload);
            self.messages.push(Message { end: self.bytes.len(), offset: at, time });
        } else if last_checksum(at, time, payload) != self.offset.last_checksum {
            self.bytes.clear();
            self.messages.clear();
            self.note_replaced(&format!("offset {at} holds another message than before, so it was cut or made again"));
            return false;
        }
        true
    }

    /// Transaction markers and aborted messages take offsets too, so the end may be past the
    /// last message.
    pub fn finish_at(&mut self, position: Option<i64>) {
        self.offset.next_offset = self.offset.next_offset.max(position.unwrap_or(0));
        self.is_done = true;
    }

    /// `None` if nothing has changed since the last.
    pub fn take_chunk(&mut self, origin: usize) -> Option<Chunk> {
        if let [before @ .., last] = &self.messages[..] {
            self.offset.last_checksum =
                last_checksum(last.offset, last.time, &self.bytes[before.last().map_or(0, |message| message.end)..]);
        }
        if self.passed_on.replace(self.offset) == Some(self.offset) && self.messages.is_empty() && self.gap.is_none() {
            return None;
        }
        // The next chunk is likely as large, and growing to that would copy it.
        let room = if self.is_full() { CHUNK_BYTES + CHUNK_BYTES / 16 } else { 0 };
        let mut bytes = std::mem::replace(&mut self.bytes, Vec::with_capacity(room));
        bytes.shrink_to(2 * bytes.len());
        let framing = Framing::Messages(std::mem::take(&mut self.messages));
        let resume = Position { key: self.key.clone(), offset: Offset::Kafka(self.offset), gap: self.gap.take() };
        Some(Chunk::new(origin, self.source.clone(), bytes, framing, Some(resume)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(stored: Option<KafkaOffset>, start: i64, end: i64, topic: i64) -> Partition {
        let watermarks = Watermarks { topic_id: Some(TopicId(topic, 0)), partitions: 1, start, end };
        Partition::new("key".into(), "topic#0".into(), stored.map(Offset::Kafka), watermarks)
    }

    /// Offsets 0 and 1 have been read.
    fn committed() -> KafkaOffset {
        let mut partition = open(None, 0, 2, 1);
        assert!(partition.add(0, None, b"a") && partition.add(1, None, b"b") && partition.is_done);
        partition.take_chunk(0).unwrap().resume.unwrap().offset.kafka().unwrap()
    }

    #[test]
    fn resuming_fetches_the_last_message_again_and_passes_on_only_what_follows() {
        let mut partition = open(Some(committed()), 0, 3, 1);
        assert_eq!((partition.first_offset, partition.remaining()), (1, 1));
        assert!(partition.add(1, None, b"b") && !partition.is_done);
        assert!(partition.take_chunk(0).is_none());
        assert!(partition.add(2, None, b"c") && partition.is_done);
        assert_eq!(partition.take_chunk(0).unwrap().bytes, b"c");
    }

    #[test]
    fn another_message_at_that_offset_is_a_gap_and_reading_starts_over() {
        let mut partition = open(Some(committed()), 0, 3, 1);
        assert!(!partition.add(1, None, b"other"));
        assert_eq!((partition.gap().unwrap().cause, partition.first_offset), (GapCause::TopicReplaced, 0));
    }

    #[test]
    fn the_watermarks_show_what_was_deleted_cut_or_made_again() {
        let gap = |start, end, topic| {
            let partition = open(Some(committed()), start, end, topic);
            partition.gap().map(|gap| (gap.cause, gap.first_offset, gap.last_offset, partition.first_offset))
        };
        assert_eq!(gap(2, 9, 1), None, "only messages that were read have been deleted");
        assert_eq!(gap(5, 9, 1), Some((GapCause::Deleted, Some(2), Some(4), 5)));
        assert_eq!(gap(0, 1, 1), Some((GapCause::TopicReplaced, Some(2), None, 0)));
        assert_eq!(gap(0, 9, 2), Some((GapCause::TopicReplaced, Some(2), None, 0)));
    }

    #[test]
    fn tombstones_and_transaction_markers_move_the_offset() {
        let mut partition = open(None, 0, 4, 1);
        assert!(partition.add(0, None, b"") && !partition.is_done);
        partition.finish_at(Some(4));
        assert_eq!(partition.take_chunk(0).unwrap().resume.unwrap().offset.kafka().unwrap().next_offset, 4);
        partition.aim_at(6);
        assert!(!partition.is_done && partition.remaining() == 2);
    }
}
