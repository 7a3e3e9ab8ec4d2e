//! The newest state of each row of one view, and how far each subscriber has got.
//!
//! A row keeps its slot, and a subscriber goes over the slots in passes, taking those that have changed since its last
//! pass began. So a slow one holds no memory, skips states that it has missed, and still comes to every row.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;

/// Rows that are gone are remembered until every subscriber has been told, but no more than this many.
const MAX_TOMBSTONES: usize = 250_000;

/// Both are JSON.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub key: Arc<str>,
    /// `None` for a row that is gone.
    pub row: Option<Arc<str>>,
}

#[derive(Default)]
pub struct Topic(RwLock<State>);

#[derive(Default)]
struct State {
    /// Each with the version that last changed it.
    slots: Vec<(u64, Option<Change>)>,
    slot_of_key: HashMap<Arc<str>, usize>,
    free_slots: Vec<usize>,
    tombstones: HashSet<usize>,
    version: u64,
    /// A subscriber that has not got this far may have missed that a row is gone.
    forgotten_version: u64,
    /// The version that each subscriber has wholly seen.
    subscribers: Vec<Weak<AtomicU64>>,
    failure: Option<String>,
}

impl Topic {
    /// With `is_whole`, any row that is not among the changes is gone.
    pub fn apply(&self, changes: Vec<Change>, is_whole: bool) {
        let state = &mut *self.0.write();
        state.failure = None;
        let mut gone = Vec::new();
        if is_whole {
            let kept = HashSet::from_iter(changes.iter().map(|change| &change.key));
            let missing = state.slot_of_key.keys().filter(|key| !kept.contains(key));
            gone.extend(missing.map(|key| Change { key: Arc::clone(key), row: None }));
        }
        let version = state.version + 1;
        changes.into_iter().chain(gone).for_each(|change| state.set(change, version));
        state.forget_tombstones();
    }

    pub fn fail(&self, cause: String) {
        self.0.write().failure = Some(cause);
    }

    pub fn subscribe(self: &Arc<Self>) -> Cursor {
        let state = &mut *self.0.write();
        let seen = Arc::new(AtomicU64::new(state.version));
        state.subscribers.push(Arc::downgrade(&seen));
        Cursor { topic: Arc::clone(self), joined_at: state.version, seen, position: Position::default() }
    }
}

impl State {
    fn set(&mut self, change: Change, version: u64) {
        let slot = match self.slot_of_key.get(&change.key) {
            Some(slot) if self.slots[*slot].1.as_ref() == Some(&change) => return,
            Some(slot) => *slot,
            None if change.row.is_none() => return,
            None => {
                let slot = self.free_slots.pop().unwrap_or(self.slots.len());
                self.slots.resize(self.slots.len().max(slot + 1), (0, None));
                self.slot_of_key.insert(Arc::clone(&change.key), slot);
                slot
            }
        };
        match change.row {
            Some(_) => self.tombstones.remove(&slot),
            None => self.tombstones.insert(slot),
        };
        self.slots[slot] = (version, Some(change));
        self.version = version;
    }

    fn forget_tombstones(&mut self) {
        self.subscribers.retain(|seen| seen.strong_count() > 0);
        let seen = self.subscribers.iter().filter_map(Weak::upgrade).map(|seen| seen.load(Ordering::Acquire));
        let seen_by_all = seen.min().filter(|_| self.tombstones.len() <= MAX_TOMBSTONES).unwrap_or(self.version);
        for slot in self.tombstones.extract_if(|slot| self.slots[*slot].0 <= seen_by_all).collect::<Vec<_>>() {
            let (version, tombstone) = std::mem::take(&mut self.slots[slot]);
            self.forgotten_version = self.forgotten_version.max(version);
            tombstone.into_iter().for_each(|tombstone| _ = self.slot_of_key.remove(&tombstone.key));
            self.free_slots.push(slot);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The last whole pass began at this version.
    seen: u64,
    /// The version at which the pass under way began, and its next slot.
    pass: Option<(u64, usize)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Interruption {
    #[error("{0}")]
    Failed(String),
    #[error("this subscriber has missed too many removed rows; start again")]
    FellBehind,
}

pub struct Cursor {
    topic: Arc<Topic>,
    /// It never had the rows that were gone by then.
    joined_at: u64,
    seen: Arc<AtomicU64>,
    position: Position,
}

impl Cursor {
    /// Up to `limit` changes, and where it stands once they are delivered. At first that is every row.
    pub fn peek(&self, limit: usize) -> Result<(Vec<Change>, Position), Interruption> {
        let state = self.topic.0.read();
        let Position { seen, pass } = self.position;
        if let Some(failure) = &state.failure {
            return Err(Interruption::Failed(failure.clone()));
        } else if seen.max(self.joined_at) < state.forgotten_version {
            return Err(Interruption::FellBehind);
        } else if seen == state.version {
            return Ok((Vec::new(), self.position));
        }
        let (began_at, first_slot) = pass.unwrap_or((state.version, 0));
        let mut changes = Vec::new();
        for (slot, (version, change)) in state.slots.iter().enumerate().skip(first_slot) {
            if changes.len() == limit {
                return Ok((changes, Position { seen, pass: Some((began_at, slot)) }));
            }
            let is_news =
                |change: &&Change| *version > if change.row.is_some() { seen } else { seen.max(self.joined_at) };
            changes.extend(change.as_ref().filter(is_news).cloned());
        }
        Ok((changes, Position { seen: began_at, pass: None }))
    }

    pub fn advance(&mut self, position: Position) {
        self.position = position;
        self.seen.fetch_max(position.seen, Ordering::AcqRel);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(key: &str, row: Option<&str>) -> Change {
        Change { key: key.into(), row: row.map(Into::into) }
    }

    fn take(cursor: &mut Cursor, limit: usize) -> Vec<Change> {
        let (changes, position) = cursor.peek(limit).unwrap();
        cursor.advance(position);
        changes
    }

    #[test]
    fn a_slow_subscriber_comes_to_every_row_though_all_keep_changing() {
        let topic = Arc::<Topic>::default();
        let mut cursor = topic.subscribe();
        let mut keys = Vec::new();
        for round in 0..3 {
            topic.apply(["a", "b", "c"].map(|key| change(key, Some(&round.to_string()))).into(), false);
            keys.extend(take(&mut cursor, 1));
        }
        assert_eq!(keys, [change("a", Some("0")), change("b", Some("1")), change("c", Some("2"))]);
    }

    #[test]
    fn a_removal_reaches_those_who_had_the_row_and_then_frees_its_slot() {
        let topic = Arc::<Topic>::default();
        let mut early = topic.subscribe();
        topic.apply(vec![change("a", Some("1")), change("b", Some("1"))], true);
        assert_eq!(take(&mut early, 9).len(), 2);
        topic.apply(vec![change("b", Some("1"))], true);
        let mut late = topic.subscribe();
        assert_eq!(take(&mut late, 9), [change("b", Some("1"))]);
        assert_eq!(take(&mut early, 9), [change("a", None)]);
        topic.apply(Vec::new(), false);
        topic.apply(vec![change("c", Some("1"))], false);
        assert_eq!((take(&mut early, 9), topic.0.read().slots.len()), (vec![change("c", Some("1"))], 2));
    }

    #[test]
    fn one_that_has_missed_too_many_removals_is_told_so() {
        let topic = Arc::<Topic>::default();
        let stalled = topic.subscribe();
        topic.apply((0..=MAX_TOMBSTONES).map(|key| change(&key.to_string(), Some("1"))).collect(), true);
        topic.apply(Vec::new(), true);
        assert!(stalled.peek(1).is_err() && topic.subscribe().peek(1).is_ok());
    }
}
