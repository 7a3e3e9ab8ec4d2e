//! Puts a suggestion before the anchors. Nothing here is recorded.

use std::time::Duration;

use rrsi_config::{ConfigVersion, Switch};
use rrsi_decisions::decision::{Decision, Verdict, await_approval, decide};
use rrsi_decisions::suggestion::{Candidate, Stage, Subject, Suggestion};
use rrsi_store::Workspace;

use crate::candidate::prepare;
use crate::day_figures::DayFigures;
use crate::rollout_plan::plan_rollout;
use crate::{Proposal, Result, anchor};

/// For an anchor that queues without saying until when, or that fails.
pub(crate) const RETRY_AFTER: Duration = Duration::from_mins(10);

/// Every anchor sees the same commit, the same journal and the same `now()`.
pub(crate) fn examine(workspace: &mut Workspace, mut candidate: Candidate) -> Result<Decision> {
    let snapshot = workspace.snapshot()?;
    if candidate.stage == Stage::Proposal
        && candidate.suggestion.subject == Subject::Config
        && candidate.base_version.is_some()
    {
        // A proposer gets a decision even where history cannot be read. The plan is made again at the start.
        candidate.plan = plan_rollout(workspace, &candidate.suggestion, snapshot)
            .inspect_err(|error| tracing::warn!(%error, "cannot plan a rollout: {error}"))
            .ok();
    }
    let ask = |(name, sql)| {
        let (verdict, _) = anchor::ask(&mut workspace.sql, name, &anchor::query(sql, &candidate, snapshot));
        Verdict { shadow: workspace.config.switch_of(name) == Switch::Shadow, ..verdict }
    };
    let mut verdicts = Vec::from_iter(workspace.config.active_anchors().map(ask));
    await_approval(&candidate, &mut verdicts);
    Ok(Decision { candidate, snapshot, outcome: decide(&verdicts), verdicts })
}

/// Against the config that the agent runs by now.
pub(crate) fn examine_again(workspace: &mut Workspace, earlier: &Candidate, stage: Stage) -> Result<Decision> {
    let base = base_of(workspace, &earlier.suggestion)?;
    let changes = earlier.suggestion.changes(&workspace.config, base.as_ref());
    examine(workspace, Candidate { stage, changes, base_version: base.map(|base| base.version), ..earlier.clone() })
}

pub(crate) fn prepare_candidate(workspace: &mut Workspace, proposal: Proposal) -> Result<Candidate> {
    let snapshot = workspace.snapshot()?;
    let base = base_of(workspace, &proposal.suggestion)?;
    // A name that is not declared may be any text, of any length, so it stays out of the SQL.
    let day = match &base {
        _ if proposal.suggestion.subject != Subject::Config => DayFigures(Vec::new()),
        Some(base) => DayFigures::read_for(&base.agent, &mut workspace.sql, snapshot)?,
        None => DayFigures::read(&mut workspace.sql, snapshot)?,
    };
    Ok(prepare(proposal, base.as_ref(), &workspace.config, &day))
}

pub(crate) fn next_id(workspace: &Workspace, subject: &Subject) -> Result<String> {
    Ok(format!("{}{}", subject.id_prefix(), workspace.catalog.journal().suggestion_count(subject)? + 1))
}

fn base_of(workspace: &Workspace, suggestion: &Suggestion) -> Result<Option<ConfigVersion>> {
    match suggestion.subject {
        Subject::Config => Ok(workspace.catalog.journal().current_version(&workspace.config, &suggestion.agent)?),
        Subject::Lesson(_) => Ok(None),
        Subject::Tuning => Ok(Some(workspace.catalog.journal().own_version(&workspace.config)?)),
    }
}

/// Only a change of an agent's config needs that agent to be declared.
pub(crate) fn is_declared(workspace: &Workspace, suggestion: &Suggestion) -> bool {
    suggestion.subject != Subject::Config || workspace.config.tasks.agents.contains_key(&suggestion.agent)
}
