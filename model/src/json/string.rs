//! JSON strings. Half a surrogate pair, which logs that truncate their outputs are full of,
//! becomes U+FFFD.

use std::borrow::Cow;

use memchr::memchr;
use wide::u8x16;

use super::{Fault, Scanned, Scanner};

const BLOCK: usize = 16;

/// Whether plain text ends at this byte.
#[inline(always)]
fn is_stop(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < 0x20)
}

/// How many bytes come before the first stop.
#[inline(always)]
fn plain_length(block: &[u8; BLOCK]) -> usize {
    let bytes = u8x16::from_array(*block);
    let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    let stops = bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\')) | is_control;
    (stops.to_bitmask() | 1 << BLOCK).trailing_zeros() as usize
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
        let (bytes, mut at) = (self.json.as_bytes(), self.at);
        loop {
            match bytes[at..] {
                [b'\\', b'"', ..] => unescaped.push(b'"'),
                [b'\\', b'n', ..] => unescaped.push(b'\n'),
                [b'"', ..] => {
                    self.at = at + 1;
                    return Ok(());
                }
                _ => {
                    self.at = at;
                    let character = self.escape()?.unwrap_or(char::REPLACEMENT_CHARACTER);
                    unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    at = self.at - 2;
                }
            }
            at += 2;
            loop {
                let Some(block) = bytes[at..].first_chunk() else {
                    let length = bytes[at..].iter().take_while(|byte| !is_stop(**byte)).count();
                    unescaped.extend_from_slice(&bytes[at..at + length]);
                    at += length;
                    break;
                };
                // Copying a whole block and dropping the excess is quicker than copying a part.
                let (length, before) = (plain_length(block), unescaped.len());
                unescaped.extend_from_slice(block);
                unescaped.truncate(before + length);
                at += length;
                if length < BLOCK {
                    break;
                }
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
        let (bytes, mut at) = (self.json.as_bytes(), self.at);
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
    fn escape(&mut self) -> Scanned<Option<char>> {
        let character = match self.json.as_bytes()[self.at..] {
            [b'\\', itself @ (b'"' | b'\\' | b'/'), ..] => char::from(itself),
            [b'\\', b'n', ..] => '\n',
            [b'\\', b't', ..] => '\t',
            [b'\\', b'r', ..] => '\r',
            [b'\\', b'b', ..] => '\u{8}',
            [b'\\', b'f', ..] => '\u{c}',
            _ => return self.unicode_escape(),
        };
        self.at += 2;
        Ok(Some(character))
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
    let (mut repaired, mut scanner) = (Cow::Borrowed(json), Scanner::new(json));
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
