//! Tells that a file is as it was, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use rrsi_model::intake::{Chunk, FileOffset, Framing, Position};
use rrsi_model::time::Time;
use rrsi_operators::intake::Stopped;
use xxhash_rust::xxh3::xxh3_64;

use crate::feed::Feed;

/// A file system's clock is coarse, so a second write soon after the first may leave the same time.
const SETTLE_SECONDS: i64 = 3;

#[derive(Clone, Copy)]
pub struct Stamp {
    pub hash: u64,
    /// Any later write changes `hash`.
    pub is_settled: bool,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        let facts = [file.dev(), file.ino(), file.len(), file.ctime() as u64, file.ctime_nsec() as u64];
        let is_settled = Time::from_seconds(file.ctime() + SETTLE_SECONDS) <= Time::now();
        Self { hash: xxh3_64(facts.map(u64::to_le_bytes).as_flattened()), is_settled }
    }

    /// Stores it with `offset`, the end of what the file held when this was taken.
    pub fn record(self, offset: FileOffset, name: &str, key: &str, feed: &Feed) -> Result<FileOffset, Stopped> {
        let stamped = FileOffset { stamp: Some(self.hash), ..offset };
        if !self.is_settled || stamped == offset {
            return Ok(offset);
        }
        let nothing = Framing::Lines { first: 0, count: 0 };
        let resume = Position::of_file(key, stamped);
        feed.inlet.push(Chunk::new(feed.origin, name.into(), Vec::new(), nothing, Some(resume))).map(|()| stamped)
    }
}
