//! Cuts a byte stream at line ends, and knows where each piece ends.
//!
//! Only complete lines move the position. A last line with no line end is passed on too, since
//! many files end so; but its writer may not have finished it, so it is read again if it changes.
//!
//! A stream that the Collector's file exporter wrote with length prefixes is cut after whole frames instead.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter, memrchr};
use rrsi_formats::otlp::MAX_REQUEST_BYTES;
use rrsi_model::intake::{FileOffset, Framing, MAX_RECORD_BYTES, OVERSIZE_SAMPLE_BYTES, frames};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::CHUNK_BYTES;

/// What a full pipe holds.
const PIPE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    FullChunks,
    /// Lines are passed on whenever the writer pauses.
    AsItComes,
}

pub struct Piece {
    pub bytes: Vec<u8>,
    pub framing: Framing,
    pub offset: FileOffset,
}

pub struct Lines<R> {
    reader: R,
    pace: Pace,
    /// Read, but not yet passed on.
    pending: Vec<u8>,
    /// Of the bytes that `offset` counts.
    hasher: Xxh3,
    offset: FileOffset,
    /// The open line of an earlier run, which is skipped if it comes again.
    already_read: Option<u64>,
    /// Set once the reader has nothing more to give.
    end: Option<io::Result<()>>,
}

impl<R: Read> Lines<R> {
    pub fn new(reader: R, pace: Pace) -> Self {
        let hasher = Xxh3::new();
        let offset = FileOffset { hash: hasher.digest(), ..FileOffset::default() };
        Self { reader, pace, pending: Vec::new(), hasher, offset, already_read: None, end: None }
    }

    /// For a reader that starts where `offset` ends. `hasher` has had all before that.
    pub fn resume(reader: R, hasher: Xxh3, offset: &FileOffset) -> Self {
        let (offset, already_read) = (FileOffset { open_line: None, stamp: None, ..*offset }, offset.open_line);
        Self { hasher, offset, already_read, ..Self::new(reader, Pace::FullChunks) }
    }

    pub fn into_hasher(self) -> Xxh3 {
        self.hasher
    }

    pub fn lines_read(&self) -> i64 {
        self.offset.lines
    }

    /// False if the stream does not start with what was read before; it is then of no more use.
    pub fn skip_to(&mut self, offset: &FileOffset) -> bool {
        let mut before = (&mut self.reader).take(offset.bytes);
        let mut block = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = before.read(&mut block) {
            self.hasher.update(&block[..length]);
        }
        self.offset = FileOffset { open_line: None, stamp: None, ..*offset };
        self.already_read = offset.open_line;
        before.limit() == 0 && self.hasher.digest() == offset.hash
    }

    /// A read error comes after the complete lines before it.
    pub fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        let mut searched = 0;
        loop {
            self.offset.is_framed |= self.offset.bytes == 0 && starts_with_frame(&self.pending);
            if self.offset.is_framed {
                if let Some(piece) = self.complete_frames()? {
                    return Ok(Some(piece));
                }
            } else if self.offset.bytes == 0
                && matches!(self.pending[..], [..=3] | [..=3, _] | [..=3, _, _] | [..=3, _, _, _])
            {
                // Too short to tell.
            } else if let Some(last) = memrchr(b'\n', &self.pending[searched..]) {
                return Ok(Some(self.complete_lines(searched + last + 1)));
            } else if self.pending.len() > MAX_RECORD_BYTES + CHUNK_BYTES {
                return self.oversize_line().map(Some);
            } else {
                searched = self.pending.len();
            }
            match self.end.take() {
                None => self.fill(),
                Some(end) => {
                    self.end = Some(Ok(()));
                    return end.map(|()| self.open_line());
                }
            }
        }
    }

    fn fill(&mut self) {
        self.pending.reserve(CHUNK_BYTES);
        let read = match self.pace {
            Pace::FullChunks => (&mut self.reader).take(CHUNK_BYTES as u64).read_to_end(&mut self.pending),
            Pace::AsItComes => self.read_until_pause(),
        };
        self.end = match read {
            Ok(0) => Some(Ok(())),
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        };
    }

    fn read_until_pause(&mut self) -> io::Result<usize> {
        let mut block = [0; PIPE_BYTES];
        let mut total = 0;
        loop {
            let length = self.reader.read(&mut block)?;
            self.pending.extend_from_slice(&block[..length]);
            total += length;
            if length < PIPE_BYTES || total >= CHUNK_BYTES {
                return Ok(total);
            }
        }
    }

    fn complete_lines(&mut self, length: usize) -> Piece {
        let rest = self.pending.split_off(length);
        let mut bytes = std::mem::replace(&mut self.pending, rest);
        // The queue goes by length, so a few lines must not hold on to the room for a full chunk.
        bytes.shrink_to(2 * length);
        let count = memchr_iter(b'\n', &bytes).count();
        let framing = Framing::Lines { first: self.offset.lines + 1, count };
        self.hasher.update(&bytes);
        self.advance(length as u64, count as i64);
        let first_line = memchr(b'\n', &bytes).unwrap_or(length);
        if self.already_read.take().is_some_and(|known| known == line_hash(&bytes[..first_line])) {
            bytes.drain(..first_line);
        }
        Piece { bytes, framing, offset: self.offset }
    }

    fn complete_frames(&mut self) -> io::Result<Option<Piece>> {
        let (count, length) =
            frames(&self.pending).fold((0, 0), |(count, length), frame| (count + 1, length + 4 + frame.len()));
        if count == 0 {
            let is_too_long = self
                .pending
                .first_chunk()
                .is_some_and(|length| u32::from_be_bytes(*length) as usize > MAX_REQUEST_BYTES);
            let problem = || {
                io::Error::other(format!("a frame is damaged, or over the limit of {} MiB", MAX_REQUEST_BYTES >> 20))
            };
            return if is_too_long { Err(problem()) } else { Ok(None) };
        }
        let rest = self.pending.split_off(length);
        let mut bytes = std::mem::replace(&mut self.pending, rest);
        let first = self.offset.lines + 1;
        bytes.shrink_to(2 * length);
        self.hasher.update(&bytes);
        self.advance(length as u64, count as i64);
        self.already_read = None;
        Ok(Some(Piece { bytes, framing: Framing::Frames { first, count }, offset: self.offset }))
    }

    fn open_line(&mut self) -> Option<Piece> {
        let mut bytes = std::mem::take(&mut self.pending);
        bytes.shrink_to_fit();
        let open_line = Some(line_hash(&bytes));
        let first = self.offset.lines + 1;
        let count = 1;
        let framing =
            if self.offset.is_framed { Framing::Frames { first, count } } else { Framing::Lines { first, count } };
        (!bytes.is_empty() && open_line != self.already_read).then_some(Piece {
            bytes,
            framing,
            offset: FileOffset { open_line, ..self.offset },
        })
    }

    /// Keeps the start of the line, and passes over the rest without holding it.
    fn oversize_line(&mut self) -> io::Result<Piece> {
        let sample = self.pending[..OVERSIZE_SAMPLE_BYTES].to_vec();
        let position = self.offset.lines + 1;
        let hash = xxh3_64(&sample);
        let mut skipped = 0;
        let offset = loop {
            let line_end = memchr(b'\n', &self.pending);
            let length = line_end.map_or(self.pending.len(), |at| at + 1);
            self.hasher.update(self.pending.drain(..length).as_slice());
            skipped += length as u64;
            if line_end.is_some() {
                self.advance(skipped, 1);
                break self.offset;
            }
            if let Some(end) = self.end.take() {
                self.end = Some(Ok(()));
                break end.map(|()| FileOffset { open_line: Some(hash), ..self.offset })?;
            }
            self.fill();
        };
        Ok(match self.already_read.take() == Some(hash) {
            true => Piece { bytes: Vec::new(), framing: Framing::Lines { first: position, count: 0 }, offset },
            false => Piece { bytes: sample, framing: Framing::Oversize { position }, offset },
        })
    }

    fn advance(&mut self, bytes: u64, lines: i64) {
        let FileOffset { bytes: bytes_before, lines: lines_before, .. } = self.offset;
        self.offset = FileOffset {
            bytes: bytes_before + bytes,
            lines: lines_before + lines,
            hash: self.hasher.digest(),
            is_framed: self.offset.is_framed,
            ..FileOffset::default()
        };
    }
}

/// A length that no text starts with, and then the first byte of protobuf or of zstd.
fn starts_with_frame(bytes: &[u8]) -> bool {
    matches!(bytes, [..=3, _, _, _, b'\n' | 0x28, ..]) && bytes[..4] != [0; 4]
}

fn line_hash(line: &[u8]) -> u64 {
    xxh3_64(line.trim_ascii_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The non-blank lines read from `offset` on, with their numbers, and the offset after them.
    fn read(text: &str, offset: Option<FileOffset>) -> (Vec<(i64, String)>, Option<FileOffset>) {
        let mut lines = Lines::new(text.as_bytes(), Pace::FullChunks);
        if offset.is_some_and(|offset| !lines.skip_to(&offset)) {
            return read(text, None);
        }
        let (mut found, mut last) = (Vec::new(), offset);
        while let Some(piece) = lines.next_piece().unwrap() {
            let text = String::from_utf8(piece.bytes).unwrap();
            match piece.framing {
                Framing::Lines { first, .. } => found.extend((first..).zip(text.lines().map(String::from))),
                Framing::Oversize { position } => found.push((position, format!("{} kept", text.len()))),
                _ => unreachable!(),
            }
            last = Some(piece.offset);
        }
        found.retain(|(_, line)| !line.is_empty());
        (found, last)
    }

    fn numbered(lines: &[(i64, &str)]) -> Vec<(i64, String)> {
        lines.iter().map(|(number, line)| (*number, line.to_string())).collect()
    }

    #[test]
    fn a_half_written_line_is_read_again_once_it_is_whole() {
        let (first, offset) = read("one\ntw", None);
        assert_eq!(first, numbered(&[(1, "one"), (2, "tw")]));
        assert_eq!(read("one\ntw", offset).0, []);
        assert_eq!(read("one\ntwo\nthree\n", offset).0, numbered(&[(2, "two"), (3, "three")]));
        assert_eq!(read("one\ntw\r\nthree\n", offset).0, numbered(&[(3, "three")]));
    }

    #[test]
    fn a_rewritten_or_shortened_file_starts_over() {
        let (_, offset) = read("one\ntwo\n", None);
        assert_eq!(read("one\ntwo\nmore\n", offset).0, numbered(&[(3, "more")]));
        assert_eq!(read("one\ntoo\nmore\n", offset).0.len(), 3);
        assert_eq!(read("one\n", offset).0.len(), 1);
    }

    #[test]
    fn an_oversize_line_is_sampled_once_and_its_neighbours_are_kept() {
        let open = format!("one\n{}", "x".repeat(MAX_RECORD_BYTES + 3 * CHUNK_BYTES));
        let whole = format!("{open}\nthree\n");
        let (lines, offset) = read(&whole, None);
        assert_eq!(lines, numbered(&[(1, "one"), (2, "65536 kept"), (3, "three")]));
        assert_eq!(read(&whole, offset).0, []);
        assert_eq!(read(&whole, read(&open, None).1).0, numbered(&[(3, "three")]));
    }
}
