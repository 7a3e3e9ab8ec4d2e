//! Puts past suggestions before today's anchors, each with the history and the clock that it had.
//! One is looked at by itself: what another decision would have led to is not known.

use std::collections::BTreeSet;
use std::sync::Arc;

use rrsi_config::Config;
use rrsi_decisions::decision::{Decision, Outcome, Verdict, await_approval, decide};
use rrsi_decisions::query::Sql;
use rrsi_decisions::suggestion::Stage;
use rrsi_judge::rollout::{Phase, RolloutStatus};
use rrsi_model::named_enum;
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::PastDecision;
use serde::Serialize;

use super::PastRunners;
use crate::{Result, anchor};

named_enum! {
    /// What the other decision would have meant, going by how the suggestion turned out.
    pub enum Effect {
        StopsHarm = "stops_harm",
        StopsGain = "stops_gain",
        /// It was never proven better or worse.
        StopsUnproven = "stops_unproven",
        LetsThrough = "lets_through",
        /// Such as a canary first, or a hold in place of a rejection.
        Other = "other",
    }
}

#[derive(Serialize)]
pub struct Backtest {
    pub suggestions: usize,
    /// The first decision of each suggestion that would have been another.
    pub changed: Vec<Difference>,
    /// Each anchor that could not run, with the suggestion and why.
    pub failures: Vec<String>,
}

#[derive(Serialize)]
pub struct Difference {
    pub id: String,
    pub decided_at: Time,
    pub stage: Stage,
    pub agent: String,
    pub target_module: String,
    pub changes: String,
    pub was: Outcome,
    pub would_be: Outcome,
    pub reason: String,
    pub effect: Effect,
    /// Of its rollout, if it had one.
    pub status: Option<RolloutStatus>,
    pub result: Option<String>,
}

/// The anchors in `only` are tried, and the other verdicts stand. With none, all of today's take the
/// place of those of the time. One in shadow is tried as if it were enforced.
pub fn backtest<S: Sql>(
    catalog: &Catalog,
    today: &Config,
    only: &BTreeSet<String>,
    since: Time,
    start: impl Fn(&Arc<Config>) -> S,
    mut on_progress: impl FnMut(usize, usize),
) -> Result<Backtest> {
    // What was declared, and what things cost, are facts of the time.
    let mut runners = PastRunners::new(catalog, |then: &Arc<Config>| {
        let regularization = today.regularization.clone();
        let Config { tables, views, metrics, .. } = today.clone();
        start(&Arc::new(Config { regularization, tables, views, metrics, ..Config::clone(then) }))
    });
    let ids = catalog.journal().suggestions_since(since)?;
    let mut found = Backtest { suggestions: ids.len(), changed: Vec::new(), failures: Vec::new() };
    for (done, id) in ids.iter().enumerate() {
        on_progress(done, ids.len());
        for PastDecision { config_id, decision: was, .. } in catalog.journal().past_decisions(id)? {
            let Some(config_id) = config_id else { continue };
            let (then, runner) = runners.under(config_id)?;
            let mut verdicts = was.verdicts.clone();
            let tried = verdicts_today(&was, then, today, only, runner);
            let failed = tried.iter().filter(|verdict| verdict.failed);
            found.failures.extend(failed.map(|verdict| format!("{id}: {}", verdict.reason)));
            verdicts.retain(|verdict| !only.is_empty() && !only.contains(&verdict.anchor));
            verdicts.extend(tried);
            await_approval(&was.candidate, &mut verdicts);
            let would_be = Decision { outcome: decide(&verdicts), verdicts, ..was.clone() };
            if would_be.outcome != was.outcome {
                found.changed.push(difference(catalog, &was, &would_be)?);
                break;
            }
        }
    }
    Ok(found)
}

fn verdicts_today(
    was: &Decision,
    then: &Config,
    today: &Config,
    only: &BTreeSet<String>,
    runner: &mut impl Sql,
) -> Vec<Verdict> {
    let has_same_inputs = (&then.tables, &then.views, &then.metrics) == (&today.tables, &today.views, &today.metrics)
        && then.regularization.parameters() == today.regularization.parameters();
    let anchors = match only.is_empty() {
        true => Vec::from_iter(today.active_anchors()),
        false => only.iter().filter_map(|name| Some((name.as_str(), today.anchors.get(name)?.as_str()))).collect(),
    };
    let verdict = |(name, sql): (&str, &str)| {
        let is_unchanged = has_same_inputs && then.anchors.get(name).is_some_and(|old| old == sql);
        match was.verdicts.iter().find(|verdict| verdict.anchor == name && is_unchanged && !verdict.failed) {
            Some(recorded) => Verdict { shadow: false, ..recorded.clone() },
            None => anchor::ask(runner, name, &anchor::query(sql, &was.candidate, was.snapshot)).0,
        }
    };
    anchors.into_iter().map(verdict).collect()
}

fn difference(catalog: &Catalog, was: &Decision, would_be: &Decision) -> Result<Difference> {
    let candidate = &was.candidate;
    let rollout = catalog.journal().rollout(&was.candidate.id)?.map(|recorded| recorded.value);
    let effect = match (
        was.outcome.goes_ahead(),
        would_be.outcome.goes_ahead(),
        rollout.as_ref().map(|rollout| rollout.phase),
    ) {
        (true, false, Some(Phase::RolledBack)) => Effect::StopsHarm,
        (true, false, Some(Phase::Watch | Phase::Recheck | Phase::Kept)) => Effect::StopsGain,
        (true, false, _) => Effect::StopsUnproven,
        (false, true, _) => Effect::LetsThrough,
        _ => Effect::Other,
    };
    Ok(Difference {
        id: candidate.id.clone(),
        decided_at: was.snapshot.now,
        stage: candidate.stage,
        agent: candidate.suggestion.agent.clone(),
        target_module: candidate.suggestion.target_module.clone(),
        changes: candidate.changes_text(),
        was: was.outcome,
        would_be: would_be.outcome,
        reason: would_be.reason(),
        effect,
        status: rollout.as_ref().map(|rollout| rollout.phase.status()),
        result: rollout.map(|rollout| rollout.reason),
    })
}
