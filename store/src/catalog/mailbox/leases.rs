//! The lease of each split. `serve` stops serving a split whose lease has ended, so none outlives its judge.

use std::collections::BTreeMap;

use rrsi_model::time::Time;
use rusqlite::params;

use super::Mailbox;
use crate::Result;

impl Mailbox<'_> {
    /// When each ends, by suggestion.
    pub fn leases(&self) -> Result<BTreeMap<String, Time>> {
        Ok(BTreeMap::from_iter(self.db.rows("SELECT * FROM leases", [], |row| Ok((row.get(0)?, Time(row.get(1)?))))?))
    }

    pub fn grant_lease(&self, id: &str, until: Time) -> Result<()> {
        self.db.execute("INSERT OR REPLACE INTO leases VALUES (?, ?)", params![id, until.0])
    }

    /// For when nothing is judging the splits. The time stays, to tell which sessions were still served one.
    pub fn end_leases(&self) -> Result<()> {
        self.db.execute("UPDATE leases SET until = min(until, ?)", [Time::now().0 - 1])
    }

    pub(in crate::catalog) fn remove_lease(&self, id: &str) -> Result<()> {
        self.db.execute("DELETE FROM leases WHERE suggestion_id = ?", [id])
    }
}
