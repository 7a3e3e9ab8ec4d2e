//! Commits, with the offsets that each covers.

use rrsi_model::history::Checkpoint;
use rrsi_model::intake::{Gap, Offsets};
use rrsi_model::record::Arrival;
use rrsi_model::time::{DAY, Time};
use rusqlite::{OptionalExtension, Row, params};

use super::Manifest;
use crate::Result;
use crate::catalog::{json, time};
use crate::staging::Sealed;

impl Manifest<'_> {
    /// Zero if there was none by then.
    pub fn last_commit_by(&self, time: Time) -> Result<i64> {
        let query = "SELECT id FROM commits WHERE committed_at <= ? ORDER BY id DESC LIMIT 1";
        Ok(self.db.one(query, [time.0], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let query = "SELECT id, newest_step, next_arrival FROM commits ORDER BY id DESC LIMIT 1";
        let read = |row: &Row<'_>| {
            Ok(Checkpoint { commit: row.get(0)?, newest_step: time(row, 1)?, next_arrival: Arrival(row.get(2)?) })
        };
        Ok(self.db.connection.query_row(query, [], read).optional()?.unwrap_or_default())
    }

    pub fn offsets(&self) -> Result<Offsets> {
        let rows = self.db.rows("SELECT key, mark FROM positions", [], |row| Ok((row.get(0)?, json(row, 1)?)))?;
        Ok(rows.into_iter().collect())
    }

    pub(crate) fn rejected_bytes_kept(&self, on: Time) -> Result<i64> {
        let query = "SELECT coalesce(sum(kept_bytes), 0) FROM rejection_counts WHERE day = ?";
        Ok(self.db.connection.query_row(query, [on.floor(DAY).0], |row| row.get(0))?)
    }

    /// `read_since` is the oldest step of this run so far.
    pub(crate) fn commit(&self, commit: &rrsi_model::history::Commit<Sealed>, read_since: Option<Time>) -> Result<()> {
        self.db.atomically(|| {
            let last = "SELECT newest_step, read_since, next_arrival FROM commits ORDER BY id DESC LIMIT 1";
            let (newest_before, since_before, arrival_before) =
                self.db.one(last, [], |row| Ok((time(row, 0)?, time(row, 1)?, row.get(2)?)))?.unwrap_or_default();
            let tally = commit.progress.total();
            self.db.execute(
                "INSERT INTO commits VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    commit.id,
                    Time::now().0,
                    newest_before.max(tally.newest_step()).map(|time| time.0),
                    read_since.or(since_before).map(|time| time.0),
                    // A commit of spans or model scores alone has read no chunk.
                    commit.progress.next_arrival.0.max(arrival_before),
                    (tally.accepted + tally.extra_rows) as i64,
                    tally.duplicates as i64,
                    tally.rejected as i64,
                ],
            )?;
            commit.staged.iter().flat_map(|staged| &staged.files).try_for_each(|file| self.add_file(file))?;
            for ((day, source, cause), count) in commit.staged.iter().flat_map(|staged| &staged.rejections) {
                self.db.execute(
                    "INSERT INTO rejection_counts VALUES (?, ?, ?, ?, ?, ?, ?)",
                    params![commit.id, day.0, source, cause, count.records, count.kept, count.kept_bytes],
                )?;
            }
            commit.progress.gaps.iter().try_for_each(|gap| self.record_gap(commit.id, gap))?;
            for (view, event) in &commit.progress.view_events {
                self.record_view_event(commit.id, *view, event)?;
            }
            for position in commit.progress.positions() {
                let offset = serde_json::to_string(&position.offset)?;
                self.db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", params![position.key, offset])?;
            }
            Ok(())
        })
    }

    pub(crate) fn record_gap(&self, commit: i64, gap: &Gap) -> Result<()> {
        let Gap { source, cause, first_offset, last_offset, description } = gap;
        let values = params![commit, Time::now().0, source, cause.name(), first_offset, last_offset, description];
        self.db.execute("INSERT INTO gaps VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    }

    /// A writer that was killed may have left a transaction that can be read and is not yet on disk.
    /// Writing another syncs it, before anything is deleted on its word.
    pub(crate) fn note_opening(&self) -> Result<()> {
        self.db.set_note("openings", self.db.note("openings")? + 1)
    }

    /// No record is older than 1970, so zero means that nothing has expired.
    pub(crate) fn expired_before(&self) -> Result<Time> {
        self.db.note("expired_before").map(Time)
    }

    pub(crate) fn set_expired_before(&self, time: Time) -> Result<()> {
        self.db.memories().forget_before(time)?;
        self.db.set_note("expired_before", time.0)
    }
}
