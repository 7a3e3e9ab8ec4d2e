//! Numbers for labels. A label is hashed once, as its record is decoded; whatever groups
//! records after that compares numbers.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Counts up from 1 within one [`Dictionary`].
pub type LabelNumber = u32;
pub const ABSENT: LabelNumber = 0;

#[derive(Clone, Debug)]
pub struct Dictionary {
    text: String,
    /// Label `n` is the text from `ends[n - 1]` to `ends[n]`.
    ends: Vec<usize>,
    numbers: HashTable<(Outline, LabelNumber)>,
    hasher: RandomState,
}

/// A label's length, start and end. For a short label that is all of it, and is compared in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Outline(u32, u64, u64);

impl Outline {
    const WHOLE_BYTES: usize = 16;

    #[inline(always)]
    fn of(label: &[u8]) -> Self {
        let length = label.len() as u32;
        if let Some((start, end)) = label.first_chunk().zip(label.last_chunk()) {
            Self(length, u64::from_le_bytes(*start), u64::from_le_bytes(*end))
        } else if let Some((start, end)) = label.first_chunk().zip(label.last_chunk()) {
            Self(length, u32::from_le_bytes(*start).into(), u32::from_le_bytes(*end).into())
        } else {
            Self(length, label.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)), 0)
        }
    }

    #[inline(always)]
    fn hash(self, label: &[u8], hasher: &RandomState) -> u64 {
        if label.len() <= Self::WHOLE_BYTES {
            hasher.hash_one((self.1, self.2 ^ u64::from(self.0)))
        } else {
            hasher.hash_one(label)
        }
    }
}

impl Default for Dictionary {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl Dictionary {
    pub fn with_capacity(labels: usize) -> Self {
        Self {
            text: String::new(),
            ends: vec![0],
            numbers: HashTable::with_capacity(labels),
            hasher: Default::default(),
        }
    }

    #[inline(always)]
    pub fn number(&mut self, label: Option<&str>) -> LabelNumber {
        let Some(label) = label else { return ABSENT };
        let bytes = label.as_bytes();
        let outline = Outline::of(label.as_bytes());
        let hash = outline.hash(bytes, &self.hasher);
        let known = match bytes.len() {
            ..=Outline::WHOLE_BYTES => self.numbers.find(hash, |known| known.0 == outline),
            _ => self
                .numbers
                .find(hash, |known| known.0 == outline && bytes_of(&self.text, &self.ends, known.1) == bytes),
        };
        known.map(|known| known.1).unwrap_or_else(|| self.add(label, outline, hash))
    }

    #[inline(never)]
    fn add(&mut self, label: &str, outline: Outline, hash: u64) -> LabelNumber {
        let Self { text, ends, numbers, hasher } = self;
        let number = ends.len() as LabelNumber;
        text.push_str(label);
        ends.push(text.len());
        numbers.insert_unique(hash, (outline, number), |known| known.0.hash(bytes_of(text, ends, known.1), hasher));
        number
    }

    #[inline]
    pub fn label(&self, number: LabelNumber) -> Option<&str> {
        let index = (number as usize).checked_sub(1)?;
        Some(&self.text[self.ends[index]..self.ends[index + 1]])
    }

    /// In the order of their numbers.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = &str> {
        self.ends.windows(2).map(|ends| &self.text[ends[0]..ends[1]])
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }
}

#[inline(always)]
fn bytes_of<'t>(text: &'t str, ends: &[usize], number: LabelNumber) -> &'t [u8] {
    &text.as_bytes()[ends[number as usize - 1]..ends[number as usize]]
}

/// Turns the numbers of one dictionary into those of another, and looks each up only once.
pub struct Renumbering<'d> {
    from: &'d Dictionary,
    to: &'d mut Dictionary,
    known: Vec<LabelNumber>,
}

impl<'d> Renumbering<'d> {
    pub fn new(from: &'d Dictionary, to: &'d mut Dictionary) -> Self {
        Self { from, to, known: vec![ABSENT; from.ends.len()] }
    }

    #[inline(always)]
    pub fn of(&mut self, number: LabelNumber) -> LabelNumber {
        match self.known[number as usize] {
            ABSENT if number != ABSENT => self.look_up(number),
            known => known,
        }
    }

    #[inline(never)]
    fn look_up(&mut self, number: LabelNumber) -> LabelNumber {
        self.known[number as usize] = self.to.number(self.from.label(number));
        self.known[number as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_that_differ_in_any_one_byte_are_not_the_same() {
        let mut dictionary = Dictionary::default();
        for (length, place) in (0..40).flat_map(|length| (0..=length).map(move |place| (length, place))) {
            let label = String::from_iter((0..length).map(|at| if at == place { 'b' } else { '\0' }));
            assert_eq!(dictionary.number(Some(&label)) as usize, dictionary.labels().len());
            assert_eq!(dictionary.labels().last(), Some(&*label));
        }
    }

    #[test]
    fn a_label_keeps_its_number_as_the_dictionary_grows() {
        let (mut dictionary, labels) = (Dictionary::default(), Vec::from_iter((0..500).map(|n| "é".repeat(n))));
        for (number, label) in (1..).zip(&labels).chain((1..).zip(&labels)) {
            assert_eq!(dictionary.number(Some(label)), number);
            assert_eq!(dictionary.label(number), Some(label.as_str()));
        }
        assert_eq!((dictionary.number(None), dictionary.label(ABSENT)), (ABSENT, None));
    }
}
