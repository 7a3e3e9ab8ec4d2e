//! Alerts, and the conditions that keep one from being raised twice.

use std::collections::BTreeMap;
use std::time::Duration;

use rrsi_decisions::alert::{Alert, AlertKind};
use rrsi_model::time::Time;
use rusqlite::params;

use super::{EntryKind, Journal};
use super::{Recorded, recorded};
use crate::Result;
use crate::catalog::time;

impl Journal<'_> {
    /// Returns its entry.
    pub fn record_alert(&self, alert: &Alert, now: Time) -> Result<i64> {
        self.db.atomically(|| {
            let entry = self.append(EntryKind::Alert, alert.agent.as_deref().unwrap_or_default(), None, None, alert)?;
            let values = params![entry, now.0, alert.kind.name(), alert.agent, alert.resolves];
            self.db.execute("INSERT INTO alerts VALUES (?, ?, ?, ?, ?)", values).map(|()| entry)
        })
    }

    /// Those of monitors that are not resolved, by their monitor and key.
    pub fn open_alerts(&self) -> Result<BTreeMap<(String, String), Recorded<Alert>>> {
        let query = "SELECT entry, body, monitor, key FROM open_alerts JOIN journal ON entry = alert";
        Ok(BTreeMap::from_iter(self.db.rows(query, [], |row| Ok(((row.get(2)?, row.get(3)?), recorded(row)?)))?))
    }

    pub fn open_alert(&self, monitor: &str, key: &str, alert: &Alert, now: Time) -> Result<()> {
        self.db.atomically(|| {
            let entry = self.record_alert(alert, now)?;
            self.db.execute("INSERT INTO open_alerts VALUES (?, ?, ?)", params![monitor, key, entry])
        })
    }

    /// People are told of this as they were of the alert.
    pub fn resolve_alert(&self, open: &Recorded<Alert>, now: Time) -> Result<()> {
        self.db.atomically(|| {
            self.record_alert(&open.value.resolution(open.entry), now)?;
            self.db.execute("DELETE FROM open_alerts WHERE alert = ?", [open.entry])
        })
    }

    pub fn last_alert(&self, kind: AlertKind, agent: &str) -> Result<Option<Time>> {
        let query = "SELECT max(raised_at) FROM alerts WHERE kind = ? AND agent = ?";
        Ok(self.db.one(query, [kind.name(), agent], |row| Ok(time(row, 0)?))?.flatten())
    }

    /// Takes all conditions of a kind that hold now, and returns those not yet told, with when
    /// each began. One that has been gone for `memory` is forgotten, so its return is news.
    pub fn note_conditions(
        &self,
        kind: &str,
        keys: &[String],
        now: Time,
        memory: Duration,
    ) -> Result<BTreeMap<String, Time>> {
        self.db.atomically(|| {
            for key in keys {
                let upsert =
                    "INSERT INTO conditions VALUES (?1, ?2, ?3, ?3, false) ON CONFLICT DO UPDATE SET last_seen = ?3";
                self.db.execute(upsert, params![kind, key, now.0])?;
            }
            self.db
                .execute("DELETE FROM conditions WHERE kind = ? AND last_seen < ?", params![kind, (now - memory).0])?;
            let untold = "SELECT key, first_seen FROM conditions WHERE kind = ? AND last_seen = ? AND NOT is_told";
            let untold = self.db.rows(untold, params![kind, now.0], |row| Ok((row.get(0)?, Time(row.get(1)?))))?;
            Ok(untold.into_iter().collect())
        })
    }

    pub fn is_told(&self, kind: &str, key: &str) -> Result<bool> {
        let query = "SELECT is_told FROM conditions WHERE kind = ? AND key = ?";
        Ok(self.db.one(query, [kind, key], |row| Ok(row.get(0)?))?.unwrap_or(false))
    }

    /// Raises the alert, unless all of its conditions have been told.
    pub fn tell(&self, kind: &str, keys: &[String], alert: &Alert, now: Time) -> Result<()> {
        self.db.atomically(|| {
            let mut is_news = false;
            for key in keys {
                is_news |= !self.is_told(kind, key)?;
                let upsert =
                    "INSERT INTO conditions VALUES (?1, ?2, ?3, ?3, true) ON CONFLICT DO UPDATE SET is_told = true";
                self.db.execute(upsert, params![kind, key, now.0])?;
            }
            if is_news { self.record_alert(alert, now).map(drop) } else { Ok(()) }
        })
    }
}
