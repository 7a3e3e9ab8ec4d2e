//! The append-only record of decisions and config versions.

mod tables;

use rrsi_model::config::{Config, ConfigVersion};
use rrsi_model::decision::{Decision, RolloutStatus};
use rrsi_model::time::Time;
use rusqlite::{OptionalExtension, Transaction, TransactionBehavior, params};
use serde_json::json;

pub use self::tables::TABLES;
use crate::Result;
use crate::catalog::{Catalog, json};

/// A decision, with the state of its rollout if it got one.
#[derive(Clone, Debug)]
pub struct Standing {
    pub decision: Decision,
    pub rollout: Option<RolloutStatus>,
}

impl Catalog {
    /// Writes a decision, and if it goes ahead, its spend and its rollout: all or nothing.
    /// `version` is the config that the suggestion would make.
    pub fn record_decision(&mut self, decision: &Decision, config: &Config, version: &ConfigVersion) -> Result<()> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (candidate, now) = (&decision.candidate, decision.snapshot.now.0);
        let (id, suggestion) = (&candidate.id, &candidate.suggestion);
        let config_id = keep_config(&transaction, config)?;
        let entry = append(&transaction, "decision", id, Some(config_id), &serde_json::to_string(decision)?)?;
        transaction.execute(
            "INSERT INTO suggestions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                entry,
                id,
                now,
                candidate.source,
                suggestion.agent,
                suggestion.target_module,
                suggestion.action,
                json!(suggestion.parameters).to_string(),
                json!(candidate.old_values()).to_string(),
                suggestion.trigger,
                suggestion.expected_gain,
                suggestion.risk,
                suggestion.verification,
                suggestion.justification,
                candidate.base_version,
                candidate.high_risk,
                decision.outcome.name(),
            ],
        )?;
        for verdict in &decision.verdicts {
            let (evidence, retry_at) = (json!(verdict.evidence).to_string(), verdict.retry_at.map(|time| time.0));
            transaction.execute(
                "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![entry, id, verdict.anchor, verdict.outcome.name(), verdict.reason, evidence, retry_at],
            )?;
        }
        if decision.outcome.goes_ahead() {
            let (effort, cost) = (candidate.effort, i64::try_from(candidate.cost.0).unwrap_or(i64::MAX));
            transaction.execute(
                "INSERT INTO refinement_ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    entry,
                    id,
                    now,
                    suggestion.budget.name(),
                    cost,
                    effort.cpu_hours.0,
                    effort.peak_memory_gb.0,
                    effort.network_gb.0,
                    effort.api_calls.0,
                ],
            )?;
            keep_version(&transaction, entry, version, now, Some(id))?;
            transaction.execute(
                "INSERT INTO rollouts VALUES (?, ?, ?, ?, NULL, NULL, 'not started', ?)",
                params![entry, id, version.agent, version.version, RolloutStatus::Waiting.name()],
            )?;
        }
        Ok(transaction.commit()?)
    }

    /// Makes a version of each agent whose declared config is new, and ends its open rollouts.
    pub fn record_declared(&mut self, config: &Config) -> Result<()> {
        let now = self.snapshot()?.now;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (agent, declared) in &config.tasks.agents {
            let version = ConfigVersion::declared(agent, declared);
            let latest = "SELECT version FROM config_history WHERE agent = ? AND suggestion_id IS NULL
                          ORDER BY entry DESC LIMIT 1";
            let latest: Option<String> = transaction.query_row(latest, [agent], |row| row.get(0)).optional()?;
            if latest.as_ref() == Some(&version.version) {
                continue;
            }
            let entry = append(&transaction, "declared", agent, None, &serde_json::to_string(&version)?)?;
            keep_version(&transaction, entry, &version, Time::now().0, None)?;
            transaction.execute(
                "INSERT INTO rollouts
                 SELECT ?1, suggestion_id, agent, version, started_at, ?2, 'the declared config changed', ?3
                 FROM (SELECT *, max(entry) FROM rollouts WHERE agent = ?4 GROUP BY suggestion_id)
                 WHERE ended_at IS NULL",
                params![entry, now.0, RolloutStatus::Expired.name(), agent],
            )?;
        }
        Ok(transaction.commit()?)
    }

    pub fn config_versions(&self) -> Result<Vec<ConfigVersion>> {
        self.rows("SELECT DISTINCT agent, version, parameters FROM config_history", [], |row| {
            Ok(ConfigVersion { agent: row.get(0)?, version: row.get(1)?, values: json(row, 2)? })
        })
    }

    /// The decisions on changes to this config of the agent, oldest first.
    pub fn standings(&self, base: &ConfigVersion) -> Result<Vec<Standing>> {
        let query = "SELECT body, (SELECT status FROM rollouts WHERE suggestion_id = id ORDER BY rollouts.entry DESC)
                     FROM suggestions JOIN journal USING (entry) WHERE agent = ? AND base_version = ? ORDER BY entry";
        self.rows(query, [&base.agent, &base.version], |row| {
            let status: Option<String> = row.get(1)?;
            Ok(Standing { decision: json(row, 0)?, rollout: status.as_deref().and_then(RolloutStatus::from_name) })
        })
    }

    pub fn suggestion_count(&self) -> Result<i64> {
        Ok(self.connection.query_row("SELECT count(DISTINCT id) FROM suggestions", [], |row| row.get(0))?)
    }
}

fn append(transaction: &Transaction<'_>, kind: &str, subject: &str, config_id: Option<i64>, body: &str) -> Result<i64> {
    let insert = "INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)";
    transaction.execute(insert, params![Time::now().0, kind, subject, config_id, body])?;
    Ok(transaction.last_insert_rowid())
}

/// Decisions under one config share one copy of it.
fn keep_config(transaction: &Transaction<'_>, config: &Config) -> Result<i64> {
    let json = serde_json::to_string(config)?;
    let known = "SELECT id FROM configs WHERE id = (SELECT max(id) FROM configs) AND json = ?";
    if let Some(id) = transaction.query_row(known, [&json], |row| row.get(0)).optional()? {
        return Ok(id);
    }
    transaction.execute("INSERT INTO configs VALUES (NULL, ?)", [&json])?;
    Ok(transaction.last_insert_rowid())
}

fn keep_version(
    transaction: &Transaction<'_>,
    entry: i64,
    version: &ConfigVersion,
    now: i64,
    suggestion_id: Option<&str>,
) -> Result<()> {
    transaction.execute(
        "INSERT INTO config_history VALUES (?, ?, ?, ?, ?, ?)",
        params![entry, version.agent, version.version, now, suggestion_id, json!(version.values).to_string()],
    )?;
    Ok(())
}
