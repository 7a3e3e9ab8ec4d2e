//! How far each file and partition has been read. Offsets are committed together with the history that they cover,
//! which makes reading exactly-once. Their JSON is part of the data format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::named_enum;

/// How far one file or partition has been read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub key: String,
    pub offset: Offset,
    /// What was passed over to get here. It is committed with the offset.
    pub gap: Option<Gap>,
}

impl Position {
    pub fn of_file(key: &str, offset: FileOffset) -> Self {
        Self { key: key.to_owned(), offset: Offset::File(offset), gap: None }
    }
}

named_enum! {
    pub enum GapCause {
        Deleted = "deleted",
        TopicReplaced = "topic_replaced",
        FileDropped = "file_dropped",
    }
}

/// Records that history lacks, and that a person chose to go on without.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// A partition, or a history file.
    pub source: String,
    pub cause: GapCause,
    pub first_offset: Option<i64>,
    /// Unknown for a topic that was replaced.
    pub last_offset: Option<i64>,
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Offset {
    File(FileOffset),
    Kafka(KafkaOffset),
    /// Never stored: the partition is read from its start, and the offset only shows a gap.
    KafkaSetAside(KafkaOffset),
}

/// By the key of each file and partition.
pub type Offsets = BTreeMap<String, Offset>;

impl Offset {
    pub fn file(&self) -> Option<FileOffset> {
        if let Self::File(offset) = self { Some(*offset) } else { None }
    }

    pub fn kafka(&self) -> Option<KafkaOffset> {
        if let Self::Kafka(offset) | Self::KafkaSetAside(offset) = self { Some(*offset) } else { None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KafkaOffset {
    pub next_offset: i64,
    /// The offset and hash of the last message read. If another message is found there, the
    /// partition was cut and written again, and `next_offset` means nothing.
    #[serde(rename = "witness")]
    pub last_checksum: Option<(i64, u64)>,
    /// Brokers before Kafka 2.8 have none.
    pub topic_id: Option<TopicId>,
    /// How many the topic had when reading began. Of one that was added later, every offset is due.
    pub first_partitions: i32,
}

/// A topic that is deleted and made again gets another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicId(pub i64, pub i64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileOffset {
    /// The length of the complete lines read, after decompression.
    pub bytes: u64,
    pub lines: i64,
    /// Of those bytes, so that a rotated or rewritten file starts over.
    pub hash: u64,
    /// The hash of a last line with no line end. Its writer may not have finished it, so it
    /// is outside `bytes`, and is read again if it has changed.
    pub open_line: Option<u64>,
    /// Set once the file has been read to its end. While it has this stamp, it need not be opened.
    pub stamp: Option<u64>,
    /// It holds frames, which count as its lines.
    pub is_framed: bool,
}
