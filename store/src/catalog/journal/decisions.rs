//! Decisions, their verdicts and their spend.

use rrsi_config::Config;
use rrsi_decisions::decision::{Decision, Outcome};
use rrsi_decisions::suggestion::{Stage, Subject};
use rrsi_judge::rollout::Rollout;
use rrsi_model::time::Time;
use rusqlite::params;
use serde_json::json;

use super::{EntryKind, Journal};
use crate::Result;
use crate::catalog::json;

/// The last decision on a proposal, with its rollout if it got one.
#[derive(Clone, Debug)]
pub struct Standing {
    pub decision: Decision,
    pub rollout: Option<Rollout>,
}

/// A decision as the journal has it.
#[derive(Clone, Debug)]
pub struct PastDecision {
    pub entry: i64,
    pub written_at: Time,
    pub person: Option<String>,
    /// `None` if no anchor was asked: a person refused it.
    pub config_id: Option<i64>,
    pub decision: Decision,
}

/// How many of a module's newest suggestions can be in the way of another.
const STANDINGS: u32 = 200;

impl Journal<'_> {
    /// Of every stage, oldest first.
    pub fn past_decisions(&self, id: &str) -> Result<Vec<PastDecision>> {
        let query = "SELECT entry, written_at, person, config_id, body FROM journal
                     WHERE subject = ? AND kind = 'decision' ORDER BY entry";
        self.db.rows(query, [id], |row| {
            let entry = row.get(0)?;
            let written_at = Time(row.get(1)?);
            Ok(PastDecision { entry, written_at, person: row.get(2)?, config_id: row.get(3)?, decision: json(row, 4)? })
        })
    }

    /// Oldest first.
    pub fn suggestions_since(&self, since: Time) -> Result<Vec<String>> {
        let query = "SELECT DISTINCT id FROM suggestions WHERE created_at >= ? ORDER BY length(id), id";
        self.db.rows(query, [since.0], |row| Ok(row.get(0)?))
    }

    /// A proposal that goes ahead books its spend. `person` is the one who caused this decision.
    pub fn record_decision(&self, decision: &Decision, config: Option<&Config>, person: Option<&str>) -> Result<()> {
        self.db.atomically(|| {
            let id = &decision.candidate.id;
            let stage = decision.candidate.stage;
            let config_id = config.map(|config| self.keep_config(config)).transpose()?;
            let entry = self.append(EntryKind::Decision, id, person, config_id, decision)?;
            let pin = "INSERT INTO pins VALUES (?1, ?2) ON CONFLICT DO UPDATE SET clock = min(clock, ?2)";
            self.db.execute(pin, [decision.snapshot.commit, decision.snapshot.now.0])?;
            for verdict in &decision.verdicts {
                let evidence = json!(verdict.evidence).to_string();
                let retry_at = verdict.retry_at.map(|time| time.0);
                self.db.execute(
                    "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    params![
                        entry,
                        id,
                        stage.name(),
                        verdict.anchor,
                        verdict.outcome.name(),
                        verdict.reason,
                        evidence,
                        retry_at,
                        verdict.shadow
                    ],
                )?;
            }
            if stage == Stage::Proposal {
                self.keep_suggestion(entry, decision)?;
                if decision.outcome.goes_ahead() {
                    self.book_spend(entry, decision)?;
                }
            }
            Ok(())
        })
    }

    /// Of any stage.
    pub fn last_decision(&self, id: &str) -> Result<Option<Decision>> {
        Ok(self.latest(EntryKind::Decision, id)?.map(|recorded| recorded.value))
    }

    pub fn proposal_outcome(&self, id: &str) -> Result<Option<Outcome>> {
        self.db.one("SELECT json_quote(decision) FROM suggestions WHERE id = ? ORDER BY entry DESC", [id], |row| {
            json(row, 0)
        })
    }

    /// The newest suggestions for the agent, oldest first.
    pub fn standings(&self, agent: &str, module: &str) -> Result<Vec<Standing>> {
        let query = "SELECT body FROM journal JOIN (
                         SELECT id, max(entry) AS entry FROM suggestions WHERE agent = ? AND target_module = ?
                         GROUP BY id ORDER BY length(id) DESC, id DESC LIMIT ?
                     ) USING (entry) ORDER BY length(id), id";
        self.db.rows(query, params![agent, module, STANDINGS], |row| {
            let decision: Decision = json(row, 0)?;
            Ok(Standing { rollout: self.rollout(&decision.candidate.id)?.map(|recorded| recorded.value), decision })
        })
    }

    /// Each rollout of this source's suggestions with this action, with its decision. Oldest first.
    pub fn rollouts_of_action(&self, source: &str, action: &str) -> Result<Vec<(Decision, Rollout)>> {
        let query = "SELECT body FROM journal JOIN (
                         SELECT id, max(entry) AS entry FROM suggestions WHERE source = ? AND action = ? GROUP BY id
                     ) USING (entry) ORDER BY length(id), id";
        let with_rollout = self.db.rows(query, [source, action], |row| {
            let decision: Decision = json(row, 0)?;
            Ok(self.rollout(&decision.candidate.id)?.map(|recorded| (decision, recorded.value)))
        });
        Ok(with_rollout?.into_iter().flatten().collect())
    }

    /// The proposals that stand decided so, oldest first.
    pub fn decided(&self, outcome: Outcome) -> Result<Vec<Decision>> {
        let query =
            "SELECT body FROM journal JOIN (SELECT id, decision, max(entry) AS entry FROM suggestions GROUP BY id)
                     USING (entry) WHERE decision = ? ORDER BY length(id), id";
        self.db.rows(query, [outcome.name()], |row| json(row, 0))
    }

    /// Each agent and module with a suggestion that was decided, or whose rollout ended, after this entry.
    pub fn targets_decided_after(&self, entry: i64) -> Result<Vec<(String, String)>> {
        let query = "SELECT DISTINCT agent, target_module FROM suggestions
                     WHERE kind = 'config'
                       AND (entry > ?1 OR id IN (SELECT suggestion_id FROM rollouts WHERE entry > ?1 AND ended_at NOTNULL))";
        self.db.rows(query, [entry], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Of those about the same kind of thing.
    pub fn suggestion_count(&self, subject: &Subject) -> Result<i64> {
        let query = "SELECT count(DISTINCT id) FROM suggestions WHERE kind = ?";
        Ok(self.db.connection.query_row(query, [subject.name()], |row| row.get(0))?)
    }

    fn keep_suggestion(&self, entry: i64, decision: &Decision) -> Result<()> {
        let candidate = &decision.candidate;
        let suggestion = &decision.candidate.suggestion;
        self.db.execute(
            "INSERT INTO suggestions VALUES (?1, ?2, coalesce((SELECT created_at FROM suggestions WHERE id = ?2), ?3),
                                             ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                entry,
                candidate.id,
                decision.snapshot.now.0,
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
                candidate.approved_by,
                suggestion.subject.name(),
            ],
        )
    }

    fn book_spend(&self, entry: i64, Decision { candidate, snapshot, .. }: &Decision) -> Result<()> {
        let effort = candidate.effort;
        let cost = i64::try_from(candidate.cost.0).unwrap_or(i64::MAX);
        self.db.execute(
            "INSERT INTO refinement_ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                entry,
                candidate.id,
                snapshot.now.0,
                candidate.suggestion.budget.name(),
                cost,
                effort.cpu_hours.0,
                effort.peak_memory_gb.0,
                effort.network_gb.0,
                effort.api_calls.0,
            ],
        )
    }
}
