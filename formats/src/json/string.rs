//! JSON strings. Half a surrogate pair, which logs that truncate their outputs are full of,
//! becomes U+FFFD.

use std::borrow::Cow;

use memchr::memchr;
use wide::u8x16;

use super::{Fault, Scanned, Scanner};

const BLOCK: usize = 16;
const STRETCH: usize = 64;

/// Whether plain text ends at this byte.
#[inline(always)]
fn is_stop(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < 0x20)
}

/// A bit for each stop.
#[inline(always)]
fn stops(block: &[u8; BLOCK]) -> u32 {
    let bytes = u8x16::from_array(*block);
    let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    (bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask()
}

/// How many bytes come before the first stop.
#[inline(always)]
fn plain_length(block: &[u8; BLOCK]) -> usize {
    (stops(block) | 1 << BLOCK).trailing_zeros() as usize
}

/// What a backslash and this byte stand for, or zero.
const SHORT_ESCAPES: [u8; 256] = {
    let mut table = [0; 256];
    let mut at = 0;
    let pairs = b"\"\"\\\\//n\nt\tr\rb\x08f\x0c";
    while at < pairs.len() {
        table[pairs[at] as usize] = pairs[at + 1];
        at += 2;
    }
    table
};

/// Copies text and short escapes a stretch at a time, up to any other stop or to near the end of
/// `json`. Returns how much it has read. Output that is itself JSON has an escape every few bytes,
/// and looking for each from the one before would make the processor wait.
#[inline(always)]
fn unescape_stretches(json: &[u8], unescaped: &mut Vec<u8>) -> usize {
    let mut read = 0;
    while let Some(window) = json[read..].first_chunk::<{ 2 * STRETCH }>() {
        let blocks = window[..STRETCH].as_chunks().0.iter();
        let mut ahead = blocks.rev().fold(0, |ahead, block| ahead << BLOCK | u64::from(stops(block)));
        let mut text = [0; 2 * STRETCH];
        let mut length = 0;
        let mut from = 0;
        let is_stopped = loop {
            let at = ahead.trailing_zeros() as usize;
            // A whole stretch is copied, and the excess overwritten. The masks only spare bounds checks.
            let to = length & (STRETCH - 1);
            let source = from & (STRETCH - 1);
            text[to..to + STRETCH].copy_from_slice(&window[source..source + STRETCH]);
            length += at - from;
            from = at;
            let character = SHORT_ESCAPES[usize::from(window[at + 1])];
            if at == STRETCH || window[at] != b'\\' || character == 0 {
                break at < STRETCH;
            }
            text[length & (2 * STRETCH - 1)] = character;
            length += 1;
            from = at + 2;
            ahead &= !(3 << at);
            if from >= STRETCH {
                break false;
            }
        };
        let before = unescaped.len();
        unescaped.extend_from_slice(&text[..STRETCH]);
        unescaped.truncate(before + length);
        read += from;
        if is_stopped {
            break;
        }
    }
    read
}

impl<'a> Scanner<'a> {
    /// Reads the string that the scanner stands at. If it has escapes, its text is appended to
    /// `unescaped` as UTF-8, and the result is true.
    #[inline(always)]
    pub fn string(&mut self, unescaped: &mut Vec<u8>) -> Scanned<bool> {
        self.at += 1;
        let start = self.at;
        if self.skip_plain_text() == b'"' {
            self.at += 1;
            return Ok(false);
        }
        unescaped.extend_from_slice(&self.json.as_bytes()[start..self.at]);
        self.unescape_rest(unescaped).map(|()| true)
    }

    fn unescape_rest(&mut self, unescaped: &mut Vec<u8>) -> Scanned<()> {
        let bytes = self.json.as_bytes();
        loop {
            self.at += unescape_stretches(&bytes[self.at..], unescaped);
            let start = self.at;
            let stop = self.skip_plain_text();
            unescaped.extend_from_slice(&bytes[start..self.at]);
            if stop == b'"' {
                self.at += 1;
                return Ok(());
            }
            let character = self.escape()?.unwrap_or(char::REPLACEMENT_CHARACTER);
            match u8::try_from(character) {
                Ok(byte @ ..0x80) => unescaped.push(byte),
                _ => unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
            // Text in another script may be all such escapes, and a stretch would end at each.
            while bytes[self.at..].starts_with(b"\\u") {
                let character = self.unicode_escape()?.unwrap_or(char::REPLACEMENT_CHARACTER);
                unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
    }

    /// The text of a quoted string that a scanner has accepted.
    pub fn unquote(quoted: &'a str) -> Cow<'a, str> {
        let mut unescaped = Vec::new();
        match Self::new(quoted).string(&mut unescaped) {
            Ok(true) => String::from_utf8(unescaped).expect("escapes decode to whole characters").into(),
            _ => quoted[1..quoted.len() - 1].into(),
        }
    }

    #[inline(always)]
    pub(super) fn skip_string(&mut self) -> Scanned<()> {
        self.at += 1;
        while self.skip_plain_text() != b'"' {
            self.escape()?;
        }
        self.at += 1;
        Ok(())
    }

    /// Moves to the next stop and returns it, or zero at the end.
    #[inline(always)]
    fn skip_plain_text(&mut self) -> u8 {
        let bytes = self.json.as_bytes();
        let mut at = self.at;
        while let Some(block) = bytes[at..].first_chunk() {
            let length = plain_length(block);
            if let Some(stop) = block.get(length) {
                self.at = at + length;
                return *stop;
            }
            at += BLOCK;
        }
        self.at = at + bytes[at..].iter().take_while(|byte| !is_stop(**byte)).count();
        self.byte().unwrap_or_default()
    }

    /// Reads the escape that the scanner must stand at. `None` is half a surrogate pair.
    #[inline(always)]
    fn escape(&mut self) -> Scanned<Option<char>> {
        match self.json.as_bytes()[self.at..] {
            [b'\\', second, ..] if SHORT_ESCAPES[usize::from(second)] != 0 => {
                self.at += 2;
                Ok(Some(SHORT_ESCAPES[usize::from(second)].into()))
            }
            _ => self.unicode_escape(),
        }
    }

    fn unicode_escape(&mut self) -> Scanned<Option<char>> {
        let unit = |at: usize| {
            let digits = self.json.get(at..at + 6)?.strip_prefix("\\u")?;
            digits.chars().try_fold(0, |unit, digit| Some(unit << 4 | digit.to_digit(16)? as u16))
        };
        let character =
            char::decode_utf16([self.at, self.at + 6].into_iter().map_while(unit)).next().ok_or(Fault::Syntax)?.ok();
        self.at += 6 * character.map_or(1, char::len_utf16);
        Ok(character)
    }
}

/// The same accepted JSON, with each half of a surrogate pair replaced.
pub fn repair_surrogates(json: &str) -> Cow<'_, str> {
    let mut repaired = Cow::Borrowed(json);
    let mut scanner = Scanner::new(json);
    while let Some(start) = memchr(b'\\', &json.as_bytes()[scanner.at..]).map(|ahead| scanner.at + ahead) {
        scanner.at = start;
        match scanner.escape() {
            Ok(Some(_)) => {}
            Ok(None) => repaired.to_mut().replace_range(start..scanner.at, "\\ufffd"),
            Err(_) => break,
        }
    }
    repaired
}
