//! `rrsi approve`, `reject`, `promote`, `rollback` and `reset-baseline`. Whoever can write to the
//! data folder may do these, and the journal keeps who did.

use anyhow::{Context, Result, ensure};
use rrsi_control::people;
use rrsi_control::regulator::{Request, await_served};
use rrsi_decisions::decision::Outcome;
use rrsi_decisions::query::{Query, Sql};
use rrsi_model::pane::scores::ScoreKey;
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;
use serde_json::json;

use super::propose::regulate;
use crate::cli::{OnSuggestion, Reject, ResetBaseline, Rollback, Signed};
use crate::report::print_decision;

pub fn approve(OnSuggestion { id, signed }: &OnSuggestion) -> Result<()> {
    signed.catalog()?;
    let decision = regulate(&signed.folders, Request::Approve { id: id.clone(), person: signed.person() })?;
    print_decision(&decision, signed.format)?;
    ensure!(
        decision.outcome < Outcome::Hold,
        "{id} does not go ahead; approval lifts only the hold of `review`: {}",
        decision.reason()
    );
    Ok(())
}

pub fn promote(OnSuggestion { id, signed }: &OnSuggestion) -> Result<()> {
    let catalog = signed.catalog()?;
    let decision = regulate(&signed.folders, Request::Promote { id: id.clone(), person: signed.person() })?;
    ensure!(decision.outcome.goes_ahead(), "{id} is not promoted, because an anchor objects: {}", decision.reason());
    let agent = &decision.candidate.suggestion.agent;
    let served = catalog.journal().promoted(agent)?.context("the promotion is not in the journal")?.value.config;
    await_served(&catalog)?;
    signed.format.print(&json!(served), &format!("{id} is promoted: every session of {agent} gets {}", served.version))
}

pub fn reject(Reject { on: OnSuggestion { id, signed }, reason }: &Reject) -> Result<()> {
    let decision = people::reject(&signed.catalog()?, id, &signed.person(), reason.as_deref())?;
    print_decision(&decision, signed.format)
}

pub fn roll_back(Rollback { agent, reason, signed }: &Rollback) -> Result<()> {
    Folder::new(&signed.folders.data).drop_ballast_if_full();
    let catalog = signed.catalog()?;
    let rollback = people::roll_back(&catalog, agent, &signed.person(), reason.as_deref())?;
    await_served(&catalog)?;
    let version = &rollback.served.config.version;
    let values = json!(rollback.served.config.values);
    let what = rollback.stopped.as_ref().map_or("Rolled back".into(), |id| format!("Stopped the rollout of {id}"));
    signed.format.print(&rollback.summary(), &format!("{what}: every session of {agent} gets {version}, {values}"))
}

pub fn reset_baseline(ResetBaseline { agent, capability, signed }: &ResetBaseline) -> Result<()> {
    let context = signed.folders.load()?;
    let catalog = signed.catalog()?;
    let query = Query::new("SELECT agent, capability FROM drift WHERE agent = $agent ORDER BY 2", catalog.snapshot()?);
    let mut keys: Vec<ScoreKey> = context.query_runner().ask(&query.with("agent", agent))?.into_rows()?;
    keys.retain(|key| capability.as_ref().is_none_or(|capability| key.capability == capability));
    let subject = capability.as_ref().map_or(agent.clone(), |capability| format!("{agent} on {capability}"));
    ensure!(!keys.is_empty(), "{subject} has no scored session, and so no baseline");
    keys.retain(|key| context.config.tasks.baseline(agent, &key.capability).is_none());
    ensure!(!keys.is_empty(), "the baseline of {subject} is declared; change or remove it in task_config.yaml");

    let since = people::reset_baselines(&catalog, &keys, &signed.person())?;
    let capabilities: Vec<_> = keys.iter().map(|key| key.capability.as_str()).collect();
    let text = format!("The baselines of {agent} are learned anew from {since}: {}", capabilities.join(", "));
    signed.format.print(&json!({"agent": agent, "capabilities": capabilities, "since": since}), &text)
}

impl Signed {
    pub fn person(&self) -> String {
        let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().filter_map(|variable| std::env::var(variable).ok());
        let name = self.by.clone().into_iter().chain(user).find(|name| !name.trim().is_empty());
        name.unwrap_or_else(|| format!("user {}", rustix::process::getuid().as_raw()))
    }

    pub fn catalog(&self) -> Result<Catalog> {
        Ok(Catalog::open(self.folders.unconfigured()?.expect_data()?)?)
    }
}
