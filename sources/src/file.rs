//! Reads what one file has gained since its offset. A file that no longer starts with what was read is read anew.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use rrsi_model::intake::{Chunk, FileOffset, Framing, Offset, Position};
use rrsi_operators::intake::Stopped;
use rrsi_support::encoding::decoded;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::Xxh3;

use crate::feed::Feed;
use crate::lines::{Lines, Pace, Piece};
use crate::stamp::Stamp;

const COMPRESSED_BUFFER_BYTES: usize = 128 << 10;
const TAIL_BYTES: std::ops::RangeInclusive<usize> = 16..=1024;
/// Stored positions count from after a UTF-8 byte order mark.
const BYTE_ORDER_MARK_LENGTHS: [u64; 2] = [0, 3];

pub struct FileReader {
    /// What its rejected records are listed under, and what its offset is stored under.
    name: String,
    key: String,
    offset: Option<FileOffset>,
    /// The hash of what has been read, and its last bytes. Where the file still has those bytes
    /// in that place, it has only grown, and need not be read from its start.
    bookmark: Option<(Xxh3, Vec<u8>)>,
    seen: Option<u64>,
    /// Its last line is still being written.
    is_held_back: bool,
    pub problem: Option<String>,
}

impl FileReader {
    pub fn new(path: &Path, feed: &Feed) -> Result<Self> {
        let name = path.canonicalize()?.to_string_lossy().into_owned();
        let key = format!("file:{name}");
        let offset = feed.offsets.lock().get(&key).and_then(Offset::file);
        Ok(Self {
            name,
            key,
            offset,
            bookmark: None,
            seen: offset.and_then(|offset| offset.stamp),
            is_held_back: false,
            problem: None,
        })
    }

    /// Whether it had changed. One that cannot be read, as a half-written .gz, waits for its next change.
    pub fn catch_up(&mut self, now: Stamp, feed: &Feed, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<bool> {
        let has_changed = self.seen.replace(now.hash) != Some(now.hash);
        if has_changed {
            self.problem = match read(self) {
                Err(error) if error.is::<Stopped>() => return Err(error),
                outcome => outcome.err().map(|error| format!("{error:#}")),
            };
        }
        if let Some(offset) = self.offset.filter(|_| self.problem.is_none() && !self.is_held_back) {
            self.offset = Some(now.record(offset, &self.name, &self.key, feed)?);
        }
        Ok(has_changed)
    }

    /// Unless the file `is_finished`, a last line that is still being written is held back.
    pub fn read(&mut self, path: &Path, file: &File, is_finished: bool, feed: &Feed) -> Result<()> {
        let mut tail = None;
        self.is_held_back = false;
        let progress = &feed.settings.progress;
        progress.begin(&self.name, file.metadata()?.len());
        let mut lines = match self
            .bookmark
            .take()
            .zip(self.offset)
            .and_then(|(bookmark, offset)| Some((end_of(&bookmark.1, &offset, file)?, bookmark, offset)))
        {
            Some((byte, (hasher, last_bytes), offset)) => {
                tail = Some(last_bytes);
                Lines::resume(Box::new(from(file, byte)?) as Box<dyn Read>, hasher, &offset)
            }
            None => self.reread(path, file)?,
        };
        while let Some(Piece { bytes, framing, offset }) =
            lines.next_piece().with_context(|| format!("cannot read past line {}", lines.lines_read()))?
        {
            match framing {
                Framing::Lines { .. } | Framing::Frames { .. } if offset.open_line.is_none() => {
                    let last_bytes = &bytes[bytes.len().saturating_sub(*TAIL_BYTES.end())..];
                    tail = TAIL_BYTES.contains(&last_bytes.len()).then(|| last_bytes.to_vec());
                }
                Framing::Lines { .. } | Framing::Frames { .. } if !is_finished && !is_whole_object(&bytes) => {
                    self.is_held_back = true;
                    break;
                }
                Framing::Lines { .. } | Framing::Frames { .. } => {}
                _ => tail = None,
            }
            let resume = Position::of_file(&self.key, offset);
            feed.inlet.push(Chunk::new(feed.origin, self.name.clone(), bytes, framing, Some(resume)))?;
            self.offset = Some(offset);
            progress.done.store({ file }.stream_position()?, Ordering::Relaxed);
        }
        self.bookmark = tail.map(|tail| (lines.into_hasher(), tail));
        Ok(())
    }

    fn reread<'f>(&mut self, path: &Path, file: &'f File) -> Result<Lines<Box<dyn Read + 'f>>> {
        let open = || -> Result<_> {
            Ok(Lines::new(Box::new(decoded(decompressed(path, from(file, 0)?)?)) as Box<dyn Read>, Pace::FullChunks))
        };
        let mut lines = open()?;
        if self.offset.take_if(|offset| !lines.skip_to(offset)).is_some() { open() } else { Ok(lines) }
    }
}

fn from(mut file: &File, byte: u64) -> std::io::Result<&File> {
    file.seek(SeekFrom::Start(byte)).map(|_| file)
}

/// Where in the file itself the offset is. `None` for one that is rewritten, compressed or not UTF-8.
fn end_of(tail: &[u8], offset: &FileOffset, file: &File) -> Option<u64> {
    let mut found = vec![0; tail.len()];
    let mut ends = BYTE_ORDER_MARK_LENGTHS.into_iter().map(|before| before + offset.bytes);
    ends.find(|end| file.read_exact_at(&mut found, end - tail.len() as u64).is_ok() && found == tail)
}

fn is_whole_object(line: &[u8]) -> bool {
    line.trim_ascii_end().ends_with(b"}") && serde_json::from_slice::<IgnoredAny>(line).is_ok()
}

pub fn decompressed<'a>(path: &Path, bytes: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let buffered = |bytes| BufReader::with_capacity(COMPRESSED_BUFFER_BYTES, bytes);
    Ok(match path.extension().map(|extension| extension.to_ascii_lowercase()).as_ref().and_then(|text| text.to_str()) {
        Some("gz" | "gzip") => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(bytes))),
        Some("zst" | "zstd") => Box::new(zstd::Decoder::with_buffer(buffered(bytes))?),
        _ => Box::new(bytes),
    })
}
