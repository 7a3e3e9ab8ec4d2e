//! A key of the live views. They hash, sort and copy it at every tick, so its labels are hashed
//! once, and compared only where two hashes are equal.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use differential_dataflow::Hashable;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedKey<K: Eq> {
    hash: u64,
    key: Arc<K>,
}

impl<K: Hash + Eq> SharedKey<K> {
    pub fn new(key: K) -> Self {
        Self { hash: key.hashed(), key: Arc::new(key) }
    }
}

impl<K: Eq> Deref for SharedKey<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.key
    }
}

impl<K: Eq> Hash for SharedKey<K> {
    fn hash<S: Hasher>(&self, state: &mut S) {
        state.write_u64(self.hash);
    }
}

impl<K: Ord> Ord for SharedKey<K> {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_labels = || if Arc::ptr_eq(&self.key, &other.key) { Ordering::Equal } else { self.key.cmp(&other.key) };
        self.hash.cmp(&other.hash).then_with(by_labels)
    }
}

impl<K: Ord> PartialOrd for SharedKey<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
