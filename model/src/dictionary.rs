//! Numbers for labels. A label is hashed once, as its record is decoded; whatever groups
//! records after that compares numbers.

use std::hash::{BuildHasher, Hasher};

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
    numbers: HashTable<LabelNumber>,
    hasher: RandomState,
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
        let hash = hash_of(&self.hasher, label.as_bytes());
        let known =
            self.numbers.find(hash, |number| is_same(bytes_of(&self.text, &self.ends, *number), label.as_bytes()));
        known.copied().unwrap_or_else(|| self.add(label, hash))
    }

    #[inline(never)]
    fn add(&mut self, label: &str, hash: u64) -> LabelNumber {
        let Self { text, ends, numbers, hasher } = self;
        let number = ends.len() as LabelNumber;
        text.push_str(label);
        ends.push(text.len());
        numbers.insert_unique(hash, number, |number| hash_of(hasher, bytes_of(text, ends, *number)));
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

#[inline(always)]
fn hash_of(state: &RandomState, label: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write(label);
    hasher.finish()
}

/// For a short label, its two ends are all of it, and cost less than a call of `memcmp`.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    fn have_same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            4..8 => have_same_ends::<4>(a, b),
            8..16 => have_same_ends::<8>(a, b),
            16..=32 => have_same_ends::<16>(a, b),
            _ => a == b,
        }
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
        for length in 0..40 {
            let label = vec![b'a'; length];
            assert!(is_same(&label, &label.clone()) && !is_same(&label, &vec![b'a'; length + 1]));
            for place in 0..length {
                let mut other = label.clone();
                other[place] = b'b';
                assert!(!is_same(&label, &other), "{length} {place}");
            }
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
