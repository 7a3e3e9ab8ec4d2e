//! The evaluator's scores. They are kept apart from history, so none can replace a real one.

use rrsi_model::time::Time;
use rusqlite::params;

use super::Memories;
use crate::Result;

const KEPT: i64 = 1_000_000;

pub struct ModelScore {
    pub session_id: String,
    pub agent: String,
    pub score: f64,
    /// Its journal entry and its AUC, if it has been measured.
    pub evaluator: Option<(i64, f64)>,
}

impl Memories<'_> {
    pub fn record_model_score(
        &self,
        ModelScore { session_id, agent, score, evaluator }: &ModelScore,
        now: Time,
    ) -> Result<()> {
        let (entry, auc) = evaluator.unzip();
        let values = params![session_id, agent, score, entry, auc, now.0];
        self.db.execute("INSERT OR REPLACE INTO model_scores VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)?;
        self.db.execute("DELETE FROM model_scores WHERE number <= ?", [self.db.connection.last_insert_rowid() - KEPT])
    }

    /// Only one that may count in a decision.
    pub fn trusted_score(&self, session_id: &str, min_auc: f64) -> Result<Option<f64>> {
        self.db.one(
            "SELECT score FROM model_scores WHERE session_id = ? AND auc >= ?",
            params![session_id, min_auc],
            |row| Ok(row.get(0)?),
        )
    }

    /// Likewise, by session, of those after this number.
    pub fn trusted_scores(&self, agent: &str, since: Time, after: i64, min_auc: f64) -> Result<Vec<(String, f64)>> {
        let query = "SELECT session_id, score FROM model_scores WHERE number > ? AND +agent = ? AND scored_at >= ? AND auc >= ?";
        self.db.rows(query, params![after, agent, since.0, min_auc], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Grows with each score.
    pub fn last_model_score(&self) -> Result<i64> {
        Ok(self.db.connection.query_row("SELECT coalesce(max(number), 0) FROM model_scores", [], |row| row.get(0))?)
    }
}
