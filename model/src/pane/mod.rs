//! Panes: what the steps of one key and one slice of time add up to.
//!
//! Every pane value is a sum of integers, so panes can be added in any order and taken away
//! again. That makes them the differences of the live views and the rows behind the SQL views.

pub mod arms;
pub mod calls;
pub mod ledger;
pub mod load;
pub mod scores;
mod sparse;
pub mod views;
pub mod window;

use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use self::arms::{ArmKey, ArmSums};
use self::calls::{CallKey, Calls};
use self::ledger::{Bill, LedgerKey};
use self::load::{Load, LoadKey};
use self::scores::{ScoreKey, Scores};
use self::views::{GroupKey, Partials, ViewEvent};
use crate::time::Time;

pub use self::sparse::Sparse;

/// An abelian group; `Default` is its zero.
pub trait Additive: Clone + Default + PartialEq {
    fn add(&mut self, other: &Self);
    fn negate(&mut self);

    #[inline]
    fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    fn sum(parts: &[&Self]) -> Self {
        let mut sum = Self::default();
        parts.iter().for_each(|part| sum.add(part));
        sum
    }

    fn negated(mut self) -> Self {
        self.negate();
        self
    }
}

impl Additive for i64 {
    #[inline]
    fn add(&mut self, other: &Self) {
        *self += other;
    }

    fn negate(&mut self) {
        *self = -*self;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pane<K, V> {
    pub key: K,
    pub start: Time,
    pub value: V,
}

impl<K, V> Pane<K, V> {
    pub fn map_key<L>(self, change: impl FnOnce(K) -> L) -> Pane<L, V> {
        Pane { key: change(self.key), start: self.start, value: self.value }
    }
}

pub type ArmPane = Pane<ArmKey, ArmSums>;
pub type CallPane = Pane<CallKey, Calls>;
pub type LedgerPane = Pane<LedgerKey, Bill>;
pub type LoadPane = Pane<LoadKey, Load>;
pub type ScorePane = Pane<ScoreKey, Scores>;
/// Its `start` is when it leaves its view's rolling period.
pub type ViewPane = Pane<GroupKey, Partials>;

/// Panes of every kind, as one commit stores them and a restart loads them.
#[derive(Clone, Debug, Default)]
pub struct Panes {
    pub calls: Vec<CallPane>,
    pub ledger: Vec<LedgerPane>,
    pub scores: Vec<ScorePane>,
    pub views: Vec<ViewPane>,
    /// By the number of the view.
    pub view_events: Vec<(i64, ViewEvent)>,
    /// No live view has these two.
    pub load: Vec<LoadPane>,
    pub arms: Vec<ArmPane>,
}

/// Adds up the panes that share a key and a start.
#[derive(Clone, Debug)]
pub struct PaneSums<K, V>(HashMap<(K, Time), V>);

impl<K, V> Default for PaneSums<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Clone + Hash + Eq, V: Additive> PaneSums<K, V> {
    #[inline]
    pub fn at(&mut self, key: K, start: Time) -> &mut V {
        self.0.entry((key, start)).or_default()
    }

    pub fn add(&mut self, pane: &Pane<K, V>) {
        self.at(pane.key.clone(), pane.start).add(&pane.value);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn absorb(&mut self, Pane { key, start, value }: Pane<K, V>) {
        match self.0.entry((key, start)) {
            Entry::Occupied(sum) => sum.into_mut().add(&value),
            Entry::Vacant(none) => drop(none.insert(value)),
        }
    }

    pub fn into_panes(self) -> Vec<Pane<K, V>> {
        let nonzero = self.0.into_iter().filter(|(_, value)| !value.is_zero());
        nonzero.map(|((key, start), value)| Pane { key, start, value }).collect()
    }
}

/// Sums the panes that share a key and whose starts `slice_of` maps to the same time.
pub fn regroup<'p, K: Clone + Hash + Eq + 'p, V: Additive + 'p>(
    panes: impl Iterator<Item = &'p Pane<K, V>>,
    slice_of: impl Fn(Time) -> Time,
) -> Vec<Pane<K, V>> {
    let mut groups: HashMap<(&K, Time), Vec<&V>> = HashMap::default();
    panes.for_each(|pane| groups.entry((&pane.key, slice_of(pane.start))).or_default().push(&pane.value));
    let sums =
        groups.into_iter().map(|((key, start), values)| Pane { key: key.clone(), start, value: V::sum(&values) });
    sums.filter(|pane| !pane.value.is_zero()).collect()
}
