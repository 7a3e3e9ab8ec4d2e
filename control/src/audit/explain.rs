//! All that the journal knows of one suggestion: its finding, each decision, and its rollout.

use std::collections::BTreeMap;

use rrsi_decisions::decision::{Outcome, Verdict};
use rrsi_decisions::suggestion::{Stage, Suggestion};
use rrsi_findings::Finding;
use rrsi_judge::rollout::{Comparison, Phase, Rollout, RolloutStatus};
use rrsi_memory::lesson;
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::PastDecision;
use serde::Serialize;
use serde_json::{Map, Value};

use super::decisions_on;
use crate::Result;

#[derive(Serialize)]
pub struct Explanation {
    pub id: String,
    /// The last on the proposal, as in `suggestions`.
    pub decision: Outcome,
    pub source: String,
    #[serde(flatten)]
    pub suggestion: Suggestion,
    pub old_values: Map<String, Value>,
    pub changes: String,
    pub high_risk: bool,
    pub cost_usd: f64,
    pub finding: Option<Finding>,
    /// Oldest first, as are the states of the rollout.
    pub decisions: Vec<ExplainedDecision>,
    pub rollout: Vec<RolloutState>,
    /// Whether every session gets the config that it made.
    pub is_in_force: bool,
    /// How a lesson or a change of rrsi's own settings stands: its status, and why.
    pub standing: Option<[String; 2]>,
}

#[derive(Serialize)]
pub struct ExplainedDecision {
    pub entry: i64,
    pub written_at: Time,
    pub stage: Stage,
    pub person: Option<String>,
    pub decision: Outcome,
    pub reason: String,
    /// What the anchors saw.
    pub commit: i64,
    pub now: Time,
    pub verdicts: Vec<Verdict>,
    /// Of each anchor that objected, as it was then.
    pub sql: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct RolloutState {
    pub written_at: Time,
    pub status: RolloutStatus,
    pub phase: Phase,
    pub version: String,
    pub share: f64,
    pub reason: String,
    pub by: Option<String>,
    pub control_sessions: u64,
    pub trial_sessions: u64,
    pub left_out_sessions: u64,
    pub sessions_needed: Option<u64>,
    pub metrics: Vec<Comparison>,
}

impl RolloutState {
    pub fn of((written_at, rollout): (Time, Rollout)) -> Self {
        let Rollout { phase, version, share, reason, by, sessions_needed, comparisons, evidence, .. } = rollout;
        Self {
            written_at,
            status: phase.status(),
            phase,
            version,
            share,
            reason,
            by,
            control_sessions: evidence.overall.control.sessions,
            trial_sessions: evidence.overall.trial.sessions,
            left_out_sessions: evidence.overall.left_out(),
            sessions_needed,
            metrics: comparisons,
        }
    }
}

pub fn explain(catalog: &Catalog, id: &str) -> Result<Explanation> {
    let past = decisions_on(catalog, id)?;
    let proposed = past.iter().rfind(|past| past.decision.candidate.stage == Stage::Proposal).unwrap_or(&past[0]);
    let decision = proposed.decision.outcome;
    let candidate = proposed.decision.candidate.clone();
    let served = catalog.journal().promoted(&candidate.suggestion.agent)?.and_then(|served| served.value.suggestion_id);
    let of_lesson = lesson::find(catalog, id)?.map(|state| [state.status.to_string(), state.reason]);
    let tuning = catalog.journal().tunings()?.into_iter().find(|tuning| tuning.suggestion_id == id);
    Ok(Explanation {
        standing: of_lesson.or(tuning.map(|tuning| [tuning.status.to_string(), tuning.reason])),
        decision,
        old_values: candidate.old_values(),
        changes: candidate.changes_text(),
        high_risk: candidate.high_risk,
        cost_usd: candidate.cost.dollars(),
        id: candidate.id,
        source: candidate.source,
        suggestion: candidate.suggestion,
        finding: candidate.finding,
        decisions: past.into_iter().map(|past| explain_decision(catalog, past)).collect::<Result<_>>()?,
        rollout: catalog.journal().rollout_history(id)?.into_iter().map(RolloutState::of).collect(),
        is_in_force: served.as_deref() == Some(id),
    })
}

fn explain_decision(catalog: &Catalog, past: PastDecision) -> Result<ExplainedDecision> {
    let PastDecision { entry, written_at, person, config_id, decision } = past;
    let objectors =
        Vec::from_iter(decision.verdicts.iter().filter(|verdict| verdict.failed || !verdict.evidence.is_empty()));
    let config = config_id.filter(|_| !objectors.is_empty()).map(|id| catalog.journal().past_config(id)).transpose()?;
    let mut sql = config.map(|config| config.anchors).unwrap_or_default();
    sql.retain(|name, _| objectors.iter().any(|verdict| verdict.anchor == *name));
    Ok(ExplainedDecision {
        entry,
        written_at,
        stage: decision.candidate.stage,
        person,
        decision: decision.outcome,
        reason: decision.reason(),
        commit: decision.snapshot.commit,
        now: decision.snapshot.now,
        verdicts: decision.verdicts,
        sql,
    })
}
