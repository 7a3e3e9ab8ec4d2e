//! Every version of each agent's config, and which of them is promoted.

use rrsi_model::config::{AgentConfig, ConfigVersion};
use rrsi_model::time::Time;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{EntryKind, Recorded, recorded};
use crate::Result;
use crate::catalog::{Catalog, json};

/// From this entry on, every session outside a trial arm gets this config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promotion {
    #[serde(flatten)]
    pub config: ConfigVersion,
    pub at: Time,
    /// The one that made this version.
    pub suggestion_id: Option<String>,
    /// The promotion that a rollback returns to.
    pub previous: Option<i64>,
    pub by: Option<String>,
    pub reason: String,
}

impl Catalog {
    pub fn record_promotion(&self, promotion: &Promotion) -> Result<()> {
        self.atomically(|| {
            let agent = &promotion.config.agent;
            let entry = self.append(EntryKind::Promotion, agent, promotion.by.as_deref(), None, promotion)?;
            self.execute("INSERT INTO promotions VALUES (?, ?)", params![entry, agent])
        })
    }

    pub fn promoted(&self, agent: &str) -> Result<Option<Recorded<Promotion>>> {
        let query =
            "SELECT entry, body FROM promotions JOIN journal USING (entry) WHERE agent = ? ORDER BY entry DESC LIMIT 1";
        self.one(query, [agent], recorded)
    }

    pub fn promotion(&self, entry: i64) -> Result<Option<Promotion>> {
        self.one("SELECT body FROM promotions JOIN journal USING (entry) WHERE entry = ?", [entry], |row| json(row, 0))
    }

    pub fn record_declaration(&self, agent: &str, declared: &AgentConfig) -> Result<()> {
        self.append(EntryKind::Declared, agent, None, None, declared).map(drop)
    }

    pub fn declaration(&self, agent: &str) -> Result<Option<AgentConfig>> {
        Ok(self.latest(EntryKind::Declared, agent)?.map(|recorded| recorded.value))
    }

    /// Keeps it under the journal's last entry, unless this maker has made it before.
    pub fn keep_version(&self, version: &ConfigVersion, suggestion_id: Option<&str>, now: Time) -> Result<()> {
        self.execute(
            "INSERT INTO config_history SELECT (SELECT max(entry) FROM journal), ?1, ?2, ?3, ?4, ?5, ?6
             WHERE NOT EXISTS (SELECT 1 FROM config_history WHERE agent = ?1 AND version = ?2 AND suggestion_id IS ?4)",
            params![
                version.agent,
                version.version,
                now.0,
                suggestion_id,
                json!(version.values).to_string(),
                json!(version.overrides).to_string()
            ],
        )
    }

    pub fn config_versions(&self) -> Result<Vec<ConfigVersion>> {
        self.rows("SELECT DISTINCT agent, version, parameters, overrides FROM config_history", [], |row| {
            Ok(ConfigVersion {
                agent: row.get(0)?,
                version: row.get(1)?,
                values: json(row, 2)?,
                overrides: json(row, 3)?,
            })
        })
    }
}
