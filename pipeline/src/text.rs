//! Bytes to text.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// UTF-8, or what a byte order mark says.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub fn read_text(bytes: impl Read, max_bytes: u64) -> Result<String> {
    let mut text = Vec::new();
    decoded(bytes).take(max_bytes + 1).read_to_end(&mut text)?;
    ensure!(text.len() as u64 <= max_bytes, "it is larger than the limit of {} MiB", max_bytes >> 20);
    String::from_utf8(text).context("it is not UTF-8 text")
}
