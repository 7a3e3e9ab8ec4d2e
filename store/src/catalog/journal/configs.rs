//! Every version of each agent's config, and which of them is promoted.

use rrsi_config::{AgentConfig, Config, ConfigVersion, OWN_AGENT};
use rrsi_decisions::tuning;
use rrsi_model::time::Time;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{EntryKind, Journal, Recorded, recorded};
use crate::Result;
use crate::catalog::json;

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

impl Journal<'_> {
    pub fn record_promotion(&self, promotion: &Promotion) -> Result<()> {
        self.db.atomically(|| {
            let agent = &promotion.config.agent;
            let entry = self.append(EntryKind::Promotion, agent, promotion.by.as_deref(), None, promotion)?;
            self.db.execute("INSERT INTO promotions VALUES (?, ?)", params![entry, agent])
        })
    }

    pub fn promoted(&self, agent: &str) -> Result<Option<Recorded<Promotion>>> {
        let query =
            "SELECT entry, body FROM promotions JOIN journal USING (entry) WHERE agent = ? ORDER BY entry DESC LIMIT 1";
        self.db.one(query, [agent], recorded)
    }

    pub fn promotion(&self, entry: i64) -> Result<Option<Promotion>> {
        self.db
            .one("SELECT body FROM promotions JOIN journal USING (entry) WHERE entry = ?", [entry], |row| json(row, 0))
    }

    /// The promoted version under this declaration, which may be an edit that is not yet recorded.
    pub fn version_under(&self, agent: &str, declared: &AgentConfig) -> Result<ConfigVersion> {
        Ok(match self.promoted(agent)?.zip(self.declaration(agent)?) {
            Some((promoted, before)) => promoted.value.config.after_edit(&before, declared),
            None => ConfigVersion::declared(agent, declared),
        })
    }

    /// `None` if the agent is not declared.
    pub fn current_version(&self, config: &Config, agent: &str) -> Result<Option<ConfigVersion>> {
        config.tasks.agents.get(agent).map(|declared| self.version_under(agent, declared)).transpose()
    }

    /// The settings of rrsi itself, as they have been tuned.
    pub fn own_version(&self, config: &Config) -> Result<ConfigVersion> {
        match config.harness.reflector.self_tuning {
            true => self.version_under(OWN_AGENT, &tuning::declaration(&config.harness)),
            false => Ok(tuning::configured_own(config)),
        }
    }

    pub fn record_declaration(&self, agent: &str, declared: &AgentConfig) -> Result<()> {
        self.append(EntryKind::Declared, agent, None, None, declared).map(drop)
    }

    pub fn declaration(&self, agent: &str) -> Result<Option<AgentConfig>> {
        Ok(self.latest(EntryKind::Declared, agent)?.map(|recorded| recorded.value))
    }

    /// Keeps it under the journal's last entry, unless this maker has made it before.
    pub fn keep_version(&self, version: &ConfigVersion, suggestion_id: Option<&str>, now: Time) -> Result<()> {
        self.db.execute(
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
        self.db.rows("SELECT DISTINCT agent, version, parameters, overrides FROM config_history", [], |row| {
            Ok(ConfigVersion {
                agent: row.get(0)?,
                version: row.get(1)?,
                values: json(row, 2)?,
                overrides: json(row, 3)?,
            })
        })
    }
}
