//! A JSON scanner that checks the grammar and builds nothing.
//!
//! Decoding is the largest cost of a step. This reads each byte once, leaves numbers as their
//! exact text, takes half a surrogate pair, and stops at the nesting limit; a general parser
//! needs a second pass for each of those. Tests hold it to the grammar that serde_json accepts.

mod string;

pub use self::string::repair_surrogates;

/// The record itself is the first level.
pub const MAX_NESTING: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The scanner stands at what cannot come there.
    Syntax,
    TooDeep,
}

pub type Scanned<T> = Result<T, Fault>;

/// The start of a member, `"key":`, in a form that is compared by whole words.
#[derive(Clone, Copy)]
pub struct Expected {
    length: usize,
    /// Each word with the mask of its bytes.
    words: [(u64, u64); 3],
}

impl Expected {
    pub const fn member(key: &str) -> Self {
        let mut words = [(0, 0); 3];
        let length = key.len() + 3;
        let mut at = 0;
        while at < length {
            let byte = match length - at {
                1 => b':',
                left if left == 2 || at == 0 => b'"',
                _ => key.as_bytes()[at - 1],
            };
            words[at / 8].0 |= (byte as u64) << (at % 8 * 8);
            words[at / 8].1 |= 0xff << (at % 8 * 8);
            at += 1;
        }
        Self { length, words }
    }

    #[inline(always)]
    fn opens(&self, bytes: &[u8]) -> bool {
        match bytes.first_chunk() {
            Some(block) => self.opens_block(block),
            None => {
                let mut block = [0; _];
                block[..bytes.len()].copy_from_slice(bytes);
                self.opens_block(&block)
            }
        }
    }

    #[inline(always)]
    fn opens_block(&self, block: &[u8; 24]) -> bool {
        let pairs = block.as_chunks().0.iter().zip(self.words);
        pairs.fold(0, |differences, (found, (word, mask))| differences | (u64::from_le_bytes(*found) & mask ^ word))
            == 0
    }
}

pub struct Scanner<'a> {
    json: &'a str,
    at: usize,
    level: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, at: 0, level: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// The text from an earlier position to here.
    #[inline(always)]
    pub fn since(&self, start: usize) -> &'a str {
        &self.json[start..self.at]
    }

    /// The next byte that is not spacing.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Checks that nothing is left.
    pub fn end(&mut self) -> Scanned<()> {
        self.peek().map_or(Ok(()), |_| Err(Fault::Syntax))
    }

    /// Passes over any value, and returns its JSON.
    #[inline(always)]
    pub fn value(&mut self) -> Scanned<&'a str> {
        self.peek();
        let start = self.at;
        self.skip_value().map(|()| self.since(start))
    }

    #[inline(always)]
    pub fn skip_value(&mut self) -> Scanned<()> {
        let first = self.peek().ok_or(Fault::Syntax)?;
        let start = self.at;
        match first {
            b'"' => self.skip_string()?,
            b'-' | b'0'..=b'9' => self.number()?,
            b'{' | b'[' => self.skip_nested()?,
            _ => {
                let word = ["true", "false", "null"].into_iter().find(|word| self.json[start..].starts_with(word));
                self.at += word.ok_or(Fault::Syntax)?.len();
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn skip_nested(&mut self) -> Scanned<()> {
        match self.byte() {
            Some(b'{') => self.members(|scanner, _| scanner.skip_value()),
            _ => self.items(Self::skip_value),
        }
    }

    /// Calls `member` with each name of an object, still quoted. It must read the value.
    #[inline(always)]
    pub fn members(&mut self, mut member: impl FnMut(&mut Self, &'a str) -> Scanned<()>) -> Scanned<()> {
        self.object(|scanner| scanner.name().and_then(|quoted_name| member(scanner, quoted_name)))
    }

    /// Calls `member` before each member of an object. It must read the name and the value.
    #[inline(always)]
    pub fn object(&mut self, member: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()> {
        self.sequence(b'{', b'}', member)
    }

    /// Reads a member's name and its colon, and returns the name still quoted.
    #[inline(always)]
    pub fn name(&mut self) -> Scanned<&'a str> {
        if self.peek() != Some(b'"') {
            return Err(Fault::Syntax);
        }
        let start = self.at;
        self.skip_string()?;
        let quoted_name = self.since(start);
        self.expect(b':').map(|()| quoted_name)
    }

    /// Passes over this text if it comes next.
    #[inline(always)]
    pub fn skip_if(&mut self, expected: &Expected) -> bool {
        let is_next = self.peek().is_some() && expected.opens(&self.json.as_bytes()[self.at..]);
        self.at += if is_next { expected.length } else { 0 };
        is_next
    }

    /// Calls `item` before each value of an array. It must read the value.
    pub fn items(&mut self, item: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()> {
        self.sequence(b'[', b']', item)
    }

    #[inline(always)]
    fn sequence(&mut self, open: u8, close: u8, mut element: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()> {
        self.expect(open)?;
        self.level += 1;
        if self.level > MAX_NESTING {
            return Err(Fault::TooDeep);
        }
        if self.peek() != Some(close) {
            loop {
                element(self)?;
                if self.expect(b',').is_err() {
                    break;
                }
            }
        }
        self.level -= 1;
        self.expect(close)
    }

    #[inline(always)]
    fn number(&mut self) -> Scanned<()> {
        self.accept(b"-");
        if !self.accept(b"0") {
            self.digits()?;
        }
        if self.accept(b".") {
            self.digits()?;
        }
        if self.accept(b"eE") {
            self.accept(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Scanned<()> {
        let start = self.at;
        while self.byte().is_some_and(|byte| byte.is_ascii_digit()) {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err(Fault::Syntax) }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Scanned<()> {
        let is_there = self.peek() == Some(byte);
        self.at += usize::from(is_there);
        if is_there { Ok(()) } else { Err(Fault::Syntax) }
    }

    #[inline(always)]
    fn accept<const N: usize>(&mut self, any_of: &[u8; N]) -> bool {
        let is_there = self.byte().is_some_and(|byte| byte == any_of[0] || byte == any_of[N - 1]);
        self.at += usize::from(is_there);
        is_there
    }

    #[inline(always)]
    fn byte(&self) -> Option<u8> {
        self.json.as_bytes().get(self.at).copied()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn accepts(json: &str) -> bool {
        let mut scanner = Scanner::new(json);
        scanner.value().and_then(|_| scanner.end()).is_ok()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn damaged_json_is_judged_as_serde_json_judges_it(
            at in 0..104usize,
            removed in 0..3usize,
            inserted in prop::collection::vec(prop::sample::select(Vec::from_iter("\\\"[]{}:,u01e.é-+ \t\n\u{1}nf".chars())), 0..3),
        ) {
            let mut json = String::from(
                r#"{"a": [-1.5e+3, 0, 10, "b\n\u00e9\ud83d\ude00 a longer text", {"c": null}], "d": {}, "e": [[], true, "\\"]}"#,
            );
            json.replace_range(at..at + removed, &String::from_iter(inserted));
            prop_assert_eq!(accepts(&json), serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok(), "{}", json);
        }
    }
}
