//! Each state of each rollout.

use rrsi_config::Config;
use rrsi_judge::rollout::{Rollout, Trials};
use rrsi_model::time::Time;
use rusqlite::params;

use super::{EntryKind, Journal, Recorded, recorded};
use crate::Result;
use crate::catalog::json;

impl Journal<'_> {
    pub fn record_rollout(&self, rollout: &Rollout) -> Result<()> {
        self.db.atomically(|| {
            let id = &rollout.suggestion_id;
            // What follows a person's promotion is rrsi's own doing.
            let is_new_status =
                self.rollout(id)?.is_none_or(|last| last.value.phase.status() != rollout.phase.status());
            let entry =
                self.append(EntryKind::Rollout, id, rollout.by.as_deref().filter(|_| is_new_status), None, rollout)?;
            let [started_at, ended_at] = [rollout.started_at, rollout.ended_at].map(|time| time.map(|time| time.0));
            let status = rollout.phase.status().name();
            let phase = rollout.phase.name();
            self.db.execute(
                "INSERT INTO rollouts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![entry, id, rollout.agent, rollout.version, started_at, ended_at, rollout.reason, status, phase],
            )?;
            if !rollout.phase.has_split() {
                self.db.mailbox().remove_lease(id)?;
            }
            Ok(())
        })
    }

    pub fn rollout(&self, id: &str) -> Result<Option<Recorded<Rollout>>> {
        self.latest(EntryKind::Rollout, id)
    }

    /// Each state that it has been in, with when, oldest first.
    pub fn rollout_history(&self, id: &str) -> Result<Vec<(Time, Rollout)>> {
        let query = "SELECT written_at, body FROM journal WHERE subject = ? AND kind = 'rollout' ORDER BY entry";
        self.db.rows(query, [id], |row| Ok((Time(row.get(0)?), json(row, 1)?)))
    }

    /// Those that wait, run or are watched, oldest first.
    pub fn open_rollouts(&self) -> Result<Vec<Recorded<Rollout>>> {
        let query = "SELECT entry, body FROM journal
                     JOIN (SELECT suggestion_id, phase, max(entry) AS entry FROM rollouts GROUP BY suggestion_id) USING (entry)
                     WHERE phase IN ('waiting', 'canary', 'even', 'watch', 'recheck') ORDER BY length(suggestion_id), suggestion_id";
        self.db.rows(query, [], recorded)
    }

    /// What the dataflow needs to put sessions in their arms.
    pub fn trials(&self, open: &[Rollout], config: &Config) -> Result<Trials> {
        Ok(Trials::new(open, &self.db.mailbox().leases()?, self.routine_blanks(i64::MAX)?, config))
    }

    /// Of the rollouts that are open now.
    pub fn open_trials(&self, config: &Config) -> Result<Trials> {
        self.trials(&Vec::from_iter(self.open_rollouts()?.into_iter().map(|open| open.value)), config)
    }
}
