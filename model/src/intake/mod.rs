//! What a source hands to the dataflow, and where it then stands.

mod offset;
mod survey;
mod tally;

use serde::{Deserialize, Serialize};

use crate::record::Arrival;
use crate::time::Time;

pub use self::offset::{FileOffset, Gap, GapCause, KafkaOffset, Offset, Offsets, Position, TopicId};
pub use self::survey::{Survey, ValueKind, ValueShape};
pub use self::tally::{Rejection, RejectionSummary, Tally};

pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// How much of a record over the limit is kept in `rejected`.
pub const OVERSIZE_SAMPLE_BYTES: usize = 64 << 10;
const RECORD_OVERHEAD_BYTES: usize = 256;
const SPAN_GROWTH: usize = 4;
/// No span or evaluation takes less of an OTLP request, unless that is compressed.
const MIN_SPAN_BYTES: usize = 16;

/// Consecutive records of one file or partition, not yet decoded.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// Which of the run's sources it came from.
    pub origin: usize,
    /// The file or partition.
    pub source: String,
    pub bytes: Vec<u8>,
    pub framing: Framing,
    /// Where reading resumes once the chunk is committed. Standard input has no such place.
    pub resume: Option<Position>,
    pub arrived: Time,
    /// Set if its sender waits for the commit.
    pub receipt: Option<Receipt>,
    /// It has left the queue once before, to wait for storage.
    pub was_set_aside: bool,
    /// These three are set as it leaves the queue.
    pub first_arrival: Arrival,
    /// The processes of a cluster take arrivals in turn, so no two records have the same.
    pub arrival_stride: i64,
    pub is_backlog: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Receipt(pub u64);

#[derive(Clone, Debug)]
pub enum Framing {
    /// One record per line; the first has this line number.
    Lines {
        first: i64,
        count: usize,
    },
    Messages(Vec<Message>),
    /// OTLP requests as [`frames`]; the first has this number. The last may be cut short.
    Frames {
        first: i64,
        count: usize,
    },
    /// One OTLP request.
    Request,
    /// The start of one record that is over the size limit.
    Oversize {
        position: i64,
    },
}

/// The whole ones at the start of `bytes`. Each follows its length, as four bytes with the highest first.
pub fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let frame;
        (frame, bytes) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some(frame)
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// Where it ends in the chunk; it starts where the one before it ends.
    pub end: usize,
    pub offset: i64,
    pub time: Option<Time>,
}

impl Chunk {
    pub fn new(origin: usize, source: String, bytes: Vec<u8>, framing: Framing, resume: Option<Position>) -> Self {
        Self {
            origin,
            source,
            bytes,
            framing,
            resume,
            arrived: Time::now(),
            receipt: None,
            first_arrival: Arrival(0),
            arrival_stride: 1,
            is_backlog: false,
            was_set_aside: false,
        }
    }

    /// Blank lines count too, and a last line with no line end may not.
    pub fn records(&self) -> usize {
        match &self.framing {
            Framing::Lines { count, .. } | Framing::Frames { count, .. } => *count,
            Framing::Messages(messages) => messages.len(),
            Framing::Request | Framing::Oversize { .. } => 1,
        }
    }

    /// About how many bytes it takes once decoded. Short lines take many times their length, and so do spans.
    pub fn weight(&self) -> usize {
        let has_spans = match self.framing {
            Framing::Frames { .. } | Framing::Request => true,
            Framing::Messages(_) if self.bytes.starts_with(b"\n") => true,
            _ => false,
        };
        self.bytes.len() * if has_spans { SPAN_GROWTH } else { 1 } + self.records() * RECORD_OVERHEAD_BYTES
    }

    pub fn arrival_of(&self, record: usize) -> Arrival {
        Arrival(self.first_arrival.0 + record as i64 * self.arrival_stride)
    }

    /// For the spans inside its records, which come after all of those.
    pub fn arrival_within(&self, span: usize) -> Arrival {
        self.arrival_of(self.records() + span.min(self.bytes.len() / MIN_SPAN_BYTES))
    }

    pub fn next_arrival(&self) -> Arrival {
        Arrival(self.arrival_within(usize::MAX).0 + self.arrival_stride)
    }
}
