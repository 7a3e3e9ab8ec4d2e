//! Bytes to text, and text that is safe to show on a terminal.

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

/// On one line, with control characters spelled out.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}

pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Printable, and at most this many characters.
pub fn clip(text: &str, characters: usize) -> String {
    let line = printable(text);
    if line.chars().count() <= characters { line } else { format!("{line:.*}…", characters - 1) }
}
