//! Counts from the catalog, for a monitoring system. None needs a history file or a query runner.

use rrsi_model::money::Nanos;
use rrsi_model::time::{DAY, Time};

use super::Catalog;
use crate::Result;

/// Each number with its two names. A count by one thing has an empty second.
pub type Counts = Vec<([String; 2], i64)>;

pub struct Figures {
    pub last_commit_at: Option<Time>,
    pub waiting_spans: i64,
    pub gaps: i64,
    /// By decision. One that is decided again counts again.
    pub decisions: Counts,
    /// By anchor and outcome, at every stage. Not those in shadow.
    pub verdicts: Counts,
    /// By the status that each has now.
    pub rollouts: Counts,
    /// By kind.
    pub alerts: Counts,
    /// By budget.
    pub spent_today: Vec<(String, Nanos)>,
}

impl Catalog {
    pub fn figures(&self, now: Time) -> Result<Figures> {
        let _one_moment = self.connection.unchecked_transaction()?;
        let counts = |query| self.rows(query, [], |row| Ok(([row.get(0)?, row.get(1)?], row.get(2)?)));
        let number = |query| self.one(query, [], |row| Ok(row.get::<_, i64>(0)?));
        let spent =
            "SELECT budget, total(cost_nanos) FROM refinement_ledger WHERE booked_at BETWEEN ? AND ? GROUP BY budget";
        let today = [now.floor(DAY).0, (now.floor(DAY) + DAY).0 - 1];
        Ok(Figures {
            last_commit_at: number("SELECT committed_at FROM commits ORDER BY id DESC LIMIT 1")?.map(Time),
            waiting_spans: number("SELECT count(*) FROM waiting_spans")?.unwrap_or(0),
            gaps: number("SELECT count(*) FROM gaps")?.unwrap_or(0),
            decisions: counts("SELECT decision, '', count(*) FROM suggestions GROUP BY decision")?,
            verdicts: counts(
                "SELECT anchor, outcome, count(*) FROM verdicts WHERE NOT shadow GROUP BY anchor, outcome",
            )?,
            rollouts: counts(
                "SELECT status, '', count(*) FROM (SELECT status, max(entry) FROM rollouts GROUP BY suggestion_id) GROUP BY status",
            )?,
            alerts: counts("SELECT kind, '', count(*) FROM alerts WHERE resolves IS NULL GROUP BY kind")?,
            spent_today: self.rows(spent, today, |row| Ok((row.get(0)?, Nanos(row.get::<_, f64>(1)? as i128))))?,
        })
    }
}
