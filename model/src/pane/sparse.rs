//! A map to sums that is itself a sum.

use serde::{Deserialize, Serialize};

use super::Additive;

/// Sorted by key, with no zero values, so equal sums are equal vectors.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sparse<K, V>(Vec<(K, V)>);

impl<K, V> Default for Sparse<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Copy + Ord, V: Copy + Additive> Sparse<K, V> {
    /// `value` must not be zero.
    #[inline]
    pub fn one(key: K, value: V) -> Self {
        Self(vec![(key, value)])
    }

    pub fn entries(&self) -> &[(K, V)] {
        &self.0
    }

    #[inline]
    pub fn add_entry(&mut self, key: K, value: V) {
        match self.0.binary_search_by_key(&key, |entry| entry.0) {
            Ok(at) => {
                self.0[at].1.add(&value);
                if self.0[at].1.is_zero() {
                    self.0.remove(at);
                }
            }
            Err(_) if value.is_zero() => {}
            Err(_) if self.0.is_empty() => self.0 = vec![(key, value)],
            Err(at) => self.0.insert(at, (key, value)),
        }
    }

    /// `new` is sorted, and has none of our keys. From the back, so that each entry moves once.
    fn insert_all(&mut self, new: &[(K, V)]) {
        let mut unmoved = self.0.len();
        self.0.reserve_exact(new.len());
        self.0.extend_from_slice(new);
        for (earlier, entry) in new.iter().enumerate().rev() {
            while unmoved > 0 && self.0[unmoved - 1].0 > entry.0 {
                self.0[unmoved + earlier] = self.0[unmoved - 1];
                unmoved -= 1;
            }
            self.0[unmoved + earlier] = *entry;
        }
    }
}

impl<K: Copy + Ord, V: Copy + Additive> FromIterator<(K, V)> for Sparse<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        // Stable, since that merges parts that are already sorted.
        entries.sort_by_key(|entry| entry.0);
        entries.dedup_by(|later, kept| {
            let same_key = later.0 == kept.0;
            if same_key {
                kept.1.add(&later.1);
            }
            same_key
        });
        entries.retain(|entry| !entry.1.is_zero());
        Self(entries)
    }
}

impl<K: Copy + Ord, V: Copy + Additive> Additive for Sparse<K, V> {
    fn add(&mut self, other: &Self) {
        if let [(key, value)] = other.0[..] {
            return self.add_entry(key, value);
        }
        // A large sum has most keys already, so it is changed in place.
        let mut at = 0;
        let mut new = Vec::new();
        let mut has_zero = false;
        for (key, value) in &other.0 {
            at += self.0[at..].iter().take_while(|entry| entry.0 < *key).count();
            match self.0.get_mut(at).filter(|entry| entry.0 == *key) {
                Some((_, sum)) => {
                    sum.add(value);
                    has_zero |= sum.is_zero();
                }
                None => new.push((*key, *value)),
            }
        }
        if has_zero {
            self.0.retain(|entry| !entry.1.is_zero());
        }
        self.insert_all(&new);
    }

    /// One sort, where adding one by one would pass over the growing sum each time.
    fn sum(parts: &[&Self]) -> Self {
        match parts {
            [only] => (*only).clone(),
            _ => parts.iter().flat_map(|part| part.0.iter().copied()).collect(),
        }
    }

    fn negate(&mut self) {
        self.0.iter_mut().for_each(|entry| entry.1.negate());
    }

    fn is_zero(&self) -> bool {
        self.0.is_empty()
    }
}
