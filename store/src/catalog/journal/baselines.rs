//! The baselines that a person has had learned anew.

use rrsi_judge::drift::BaselineResets;
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::time::Time;
use rusqlite::params;
use serde_json::json;

use super::{EntryKind, Journal};
use crate::Result;

impl Journal<'_> {
    pub fn record_baseline_reset(&self, key: &ScoreKey, since: Time, person: &str) -> Result<()> {
        self.db.atomically(|| {
            let agent = key.agent.as_str();
            let capability = key.capability.as_str();
            let body = json!({"agent": agent, "capability": capability, "since": since, "by": person});
            let entry = self.append(EntryKind::BaselineReset, agent, Some(person), None, &body)?;
            self.db
                .execute("INSERT INTO baseline_resets VALUES (?, ?, ?, ?)", params![entry, agent, capability, since.0])
        })
    }

    pub fn baseline_resets(&self, up_to_entry: i64) -> Result<BaselineResets> {
        let query = "SELECT agent, capability, since FROM baseline_resets WHERE entry <= ? ORDER BY entry";
        let resets = self.db.rows(query, [up_to_entry], |row| {
            let (agent, capability): (String, String) = (row.get(0)?, row.get(1)?);
            Ok((ScoreKey { agent: agent.into(), capability: capability.into() }, Time(row.get(2)?)))
        })?;
        Ok(BaselineResets(resets.into_iter().collect()))
    }
}
