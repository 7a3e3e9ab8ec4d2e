//! Which alerts each channel has yet to get.

use rrsi_decisions::alert::Alert;
use rrsi_model::time::{DAY, Time};
use rusqlite::params;

use super::Mailbox;
use crate::Result;
use crate::catalog::json;

pub struct Undelivered {
    pub id: i64,
    pub raised_at: Time,
    pub alert: Alert,
}

impl Mailbox<'_> {
    /// Those tried least often first, so that one that is always refused blocks no other.
    /// A new channel starts with the last day's alerts.
    pub fn undelivered(&self, channel: &str, now: Time) -> Result<Vec<Undelivered>> {
        let enlist = "INSERT OR IGNORE INTO deliveries SELECT entry, ?1, 0, NULL, NULL FROM alerts
                      WHERE entry > coalesce((SELECT max(alert) FROM deliveries WHERE channel = ?1),
                                             (SELECT max(entry) FROM alerts WHERE raised_at < ?2), 0)";
        self.db.execute(enlist, params![channel, (now - DAY).0])?;
        let query =
            "SELECT entry, raised_at, body FROM deliveries JOIN alerts ON entry = alert JOIN journal USING (entry)
                     WHERE channel = ? AND delivered_at IS NULL ORDER BY attempts, entry LIMIT 100";
        self.db.rows(query, [channel], |row| {
            Ok(Undelivered { id: row.get(0)?, raised_at: Time(row.get(1)?), alert: json(row, 2)? })
        })
    }

    pub fn note_attempt(&self, alert: i64, channel: &str, error: Option<&str>, now: Time) -> Result<()> {
        self.db.execute(
            "UPDATE deliveries SET attempts = attempts + 1, error = ?, delivered_at = ? WHERE alert = ? AND channel = ?",
            params![error, error.is_none().then_some(now.0), alert, channel],
        )
    }

    /// Zero if there is none.
    pub fn newest_alert(&self) -> Result<i64> {
        Ok(self.db.one("SELECT coalesce(max(entry), 0) FROM alerts", [], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }
}
