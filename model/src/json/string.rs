//! JSON strings. Half a surrogate pair, which logs that truncate their outputs are full of,
//! becomes U+FFFD.

use std::borrow::Cow;

use memchr::memchr;

use super::{Fault, Scanned, Scanner};

const EVERY_BYTE: u64 = u64::from_le_bytes([1; 8]);

impl<'a> Scanner<'a> {
    /// Reads the string that the scanner stands at. One with no escapes is returned; any other
    /// is appended to `unescaped`.
    #[inline]
    pub fn string(&mut self, unescaped: &mut String) -> Scanned<Option<&'a str>> {
        self.at += 1;
        let mut has_escapes = false;
        loop {
            let start = self.at;
            let stop = self.skip_plain_text()?;
            let plain = self.since(start);
            if stop == b'"' && !has_escapes {
                self.at += 1;
                return Ok(Some(plain));
            }
            unescaped.push_str(plain);
            if stop == b'"' {
                self.at += 1;
                return Ok(None);
            }
            has_escapes = true;
            unescaped.push(self.escape()?.unwrap_or(char::REPLACEMENT_CHARACTER));
        }
    }

    /// The text of a quoted string that a scanner has accepted.
    #[inline]
    pub fn unquote(quoted: &'a str) -> Cow<'a, str> {
        let mut unescaped = String::new();
        Self::new(quoted).string(&mut unescaped).ok().flatten().map_or(Cow::Owned(unescaped), Cow::Borrowed)
    }

    #[inline(always)]
    pub(super) fn skip_string(&mut self) -> Scanned<()> {
        self.at += 1;
        while self.skip_plain_text()? != b'"' {
            self.escape()?;
        }
        self.at += 1;
        Ok(())
    }

    /// Moves to the next quote or backslash, eight bytes at a time, and returns it.
    #[inline(always)]
    fn skip_plain_text(&mut self) -> Scanned<u8> {
        let bytes = self.json.as_bytes();
        let mut at = self.at;
        let stop = loop {
            let Some(word) = bytes[at..].first_chunk().map(|word| u64::from_le_bytes(*word)) else {
                at += bytes[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count();
                break bytes.get(at).copied().unwrap_or_default();
            };
            // Sets the top bit of the first byte that is under `limit`; later bytes may be wrong.
            let under = |word: u64, limit: u64| word.wrapping_sub(EVERY_BYTE * limit) & !word;
            let equal = |byte: u8| under(word ^ (EVERY_BYTE * u64::from(byte)), 1);
            let stops = (equal(b'"') | equal(b'\\') | under(word, 0x20)) & (EVERY_BYTE << 7);
            if stops != 0 {
                let bits_before = stops.trailing_zeros() - 7;
                at += bits_before as usize / 8;
                break (word >> bits_before) as u8;
            }
            at += 8;
        };
        self.at = at;
        if stop < 0x20 { Err(Fault::Syntax) } else { Ok(stop) }
    }

    /// Reads the escape that the scanner stands at. `None` is half a surrogate pair.
    #[inline(always)]
    fn escape(&mut self) -> Scanned<Option<char>> {
        let character = match self.json.as_bytes().get(self.at + 1) {
            Some(b'"') => '"',
            Some(b'n') => '\n',
            Some(b'\\') => '\\',
            Some(b'/') => '/',
            Some(b't') => '\t',
            Some(b'r') => '\r',
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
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
