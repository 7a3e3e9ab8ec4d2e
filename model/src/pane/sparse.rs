//! A map to sums that is itself a sum.

use std::cmp::Ordering;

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
}

impl<K: Copy + Ord, V: Copy + Additive> FromIterator<(K, V)> for Sparse<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_unstable_by_key(|entry| entry.0);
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
        let (ours, theirs) = (&self.0, &other.0);
        let mut merged = Vec::with_capacity(ours.len() + theirs.len());
        let (mut left, mut right) = (0, 0);
        while left < ours.len() && right < theirs.len() {
            let order = ours[left].0.cmp(&theirs[right].0);
            let mut entry = if order == Ordering::Greater { theirs[right] } else { ours[left] };
            if order == Ordering::Equal {
                entry.1.add(&theirs[right].1);
            }
            if !entry.1.is_zero() {
                merged.push(entry);
            }
            left += usize::from(order != Ordering::Greater);
            right += usize::from(order != Ordering::Less);
        }
        merged.extend_from_slice(&ours[left..]);
        merged.extend_from_slice(&theirs[right..]);
        self.0 = merged;
    }

    fn negate(&mut self) {
        self.0.iter_mut().for_each(|entry| entry.1.negate());
    }

    fn is_zero(&self) -> bool {
        self.0.is_empty()
    }
}
