//! The user's views and metrics that the dataflow keeps, and which commits their panes cover.

use rrsi_model::pane::views::ViewEvent;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Manifest;
use crate::Result;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptView {
    pub id: i64,
    /// Its path in the config folder.
    pub file: String,
    /// Of all that its panes depend on.
    pub fingerprint: i64,
    /// The dataflow has made its panes for every later commit.
    pub after_commit: i64,
    /// From this commit on, they cover the earlier ones too.
    pub filled_commit: Option<i64>,
    pub failure: Option<String>,
}

impl Manifest<'_> {
    pub fn kept_views(&self) -> Result<Vec<KeptView>> {
        self.db.rows("SELECT * FROM kept_views ORDER BY id", [], |row| {
            Ok(KeptView {
                id: row.get(0)?,
                file: row.get(1)?,
                fingerprint: row.get(2)?,
                after_commit: row.get(3)?,
                filled_commit: row.get(4)?,
                failure: row.get(5)?,
            })
        })
    }

    /// For a dataflow that starts from the last commit. `wanted` has the file and fingerprint of each, and whether it
    /// needs history. Any other is forgotten, since it will miss a commit. One that had failed starts anew. Unless
    /// `can_fill`, one that lacks some of history is left out.
    pub(crate) fn keep_views(&self, wanted: &[(String, i64, bool)], can_fill: bool) -> Result<Vec<KeptView>> {
        self.db.atomically(|| {
            for known in self.kept_views()? {
                let is_wanted = wanted
                    .iter()
                    .any(|(file, fingerprint, _)| (file, *fingerprint) == (&known.file, known.fingerprint));
                if !is_wanted || known.failure.is_some() || (!can_fill && known.filled_commit.is_none()) {
                    self.db.execute("DELETE FROM kept_views WHERE id = ?", [known.id])?;
                }
            }
            let commit = self.checkpoint()?.commit;
            for (file, fingerprint, needs_history) in wanted {
                let filled_commit = (commit == 0 || !needs_history).then_some(commit);
                if can_fill || filled_commit.is_some() {
                    let insert = "INSERT OR IGNORE INTO kept_views VALUES (NULL, ?, ?, ?, ?, NULL)";
                    self.db.execute(insert, params![file, fingerprint, commit, filled_commit])?;
                }
            }
            self.kept_views()
        })
    }

    /// The caller is in the transaction of the commit.
    pub(super) fn record_view_event(&self, commit: i64, view: i64, event: &ViewEvent) -> Result<()> {
        match event {
            ViewEvent::Filled => {
                self.db.execute("UPDATE kept_views SET filled_commit = ? WHERE id = ?", [commit, view])
            }
            ViewEvent::Failed(cause) => self
                .db
                .execute("UPDATE kept_views SET failure = ? WHERE id = ? AND failure IS NULL", params![cause, view]),
        }
    }
}
