//! The rows of one view, between the dataflow that changes them and the threads that read them.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

/// A reader may hold them for as long as it likes, and the dataflow never waits for it.
pub struct Rows<K, Row> {
    /// What has changed while a reader held the rows. `None` is a row that is gone.
    pending: Mutex<HashMap<K, Option<Row>>>,
    shown: Mutex<Shown<K, Row>>,
}

struct Shown<K, Row> {
    rows: HashMap<K, Row>,
    /// Since the follower last asked, if there is one.
    changed: Option<HashSet<K>>,
}

impl<K, Row> Default for Rows<K, Row> {
    fn default() -> Self {
        Self { pending: Mutex::default(), shown: Mutex::new(Shown { rows: HashMap::default(), changed: None }) }
    }
}

impl<K: Clone + Hash + Eq, Row: Clone> Rows<K, Row> {
    /// All the changes of one tick.
    pub(crate) fn publish(&self, changes: impl Iterator<Item = (K, Option<Row>)>) {
        self.pending.lock().extend(changes);
        self.shown.try_lock().into_iter().for_each(|shown| drop(self.up_to_date(shown)));
    }

    fn up_to_date<'r>(&self, mut shown: MutexGuard<'r, Shown<K, Row>>) -> MutexGuard<'r, Shown<K, Row>> {
        let pending = std::mem::take(&mut *self.pending.lock());
        shown.changed.iter_mut().for_each(|changed| changed.extend(pending.keys().cloned()));
        for (key, row) in pending {
            match row {
                Some(row) => shown.rows.insert(key, row),
                None => shown.rows.remove(&key),
            };
        }
        shown
    }

    pub fn read(&self) -> MappedMutexGuard<'_, HashMap<K, Row>> {
        MutexGuard::map(self.up_to_date(self.shown.lock()), |shown| &mut shown.rows)
    }

    /// For the one follower: every row at first, and then each that has changed or gone since it last asked.
    pub fn follow(&self) -> Vec<(K, Option<Row>)> {
        let Shown { rows, changed } = &mut *self.up_to_date(self.shown.lock());
        let with_row = |key: K| {
            let row = rows.get(&key).cloned();
            (key, row)
        };
        match changed.replace(HashSet::default()) {
            Some(keys) => keys.into_iter().map(with_row).collect(),
            None => rows.keys().cloned().map(with_row).collect(),
        }
    }

    pub fn unfollow(&self) {
        self.shown.lock().changed = None;
    }
}
