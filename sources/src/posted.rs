//! The bodies of requests with steps or spans.

use std::io::{self, Read};

use rrsi_model::intake::{Chunk, Framing};
use rrsi_support::encoding::decoded;

use crate::lines::{Lines, Pace};

pub const SOURCE: &str = "http";

/// All of it, so that a body is either taken or refused whole. `None` if it would pass the limit.
pub fn gunzip(compressed: &[u8], max_bytes: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    flate2::bufread::MultiGzDecoder::new(compressed).take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= max_bytes).then_some(bytes))
}

pub fn chunks(body: &[u8], origin: usize) -> impl Iterator<Item = io::Result<Chunk>> {
    let mut lines = Lines::new(decoded(body), Pace::FullChunks);
    let pieces = std::iter::from_fn(move || lines.next_piece().transpose());
    pieces.map(move |piece| piece.map(|piece| Chunk::new(origin, SOURCE.into(), piece.bytes, piece.framing, None)))
}

pub fn otlp_chunk(request: Vec<u8>, origin: usize) -> Chunk {
    Chunk::new(origin, SOURCE.into(), request, Framing::Request, None)
}
