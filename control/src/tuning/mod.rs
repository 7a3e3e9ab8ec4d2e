//! rrsi's own settings: a change is proposed from a replay of past outcomes, meets the anchors, and
//! is in force on trial until there are enough new outcomes to keep it or to go back.

mod replay;

use std::collections::BTreeMap;
use std::time::Duration;

use rrsi_config::{Metric, OWN_AGENT};
use rrsi_decisions::decision::{Decision, Outcome};
use rrsi_decisions::suggestion::{Candidate, Change, REFLECTOR, Subject, Suggestion};
use rrsi_decisions::tuning::{Setting, Tuning, TuningStatus};
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_model::time::{DAY, Time};
use rrsi_store::Workspace;
use serde_json::Map;

use self::replay::{RepairChain, ReplaySet};
use crate::ControlError::Refused;
use crate::{Result, versions};

/// After a change that was refused or undone, its setting is left alone for this long.
const REST: Duration = Duration::from_hours(30 * 24);
/// A repair is over if no rollout follows within this long: after a promotion, and after a failure.
const QUIET: [Duration; 2] = [DAY, Duration::from_hours(4 * 24)];

/// If no other rollout has followed it by then.
pub(crate) fn ends_repair(last: &Rollout, by: Time) -> bool {
    last.ended_at.is_some_and(|at| by >= at + QUIET[usize::from(last.phase.has_failed())])
}

pub(crate) fn review_tuning(workspace: &Workspace, setting: Setting) -> Result<()> {
    let is_standing = |tuning: &Tuning| tuning.setting == setting && tuning.status != TuningStatus::Reverted;
    let Some(mut tuning) = workspace.catalog.journal().tunings()?.into_iter().rfind(is_standing) else { return Ok(()) };
    if setting.value_in(&workspace.catalog.journal().own_version(&workspace.config)?) != tuning.new {
        tuning.end(
            TuningStatus::Reverted,
            "a person rolled it back, or edited the setting".into(),
            workspace.wall_now(),
        );
        return Ok(workspace.catalog.journal().record_tuning(&tuning)?);
    } else if tuning.status == TuningStatus::Kept {
        return Ok(());
    }
    let Some(after) = replay_set(workspace, setting, tuning.started_at)?.results() else { return Ok(()) };
    let is_worse = tuning.before.is_some_and(|before| after.is_worse_than(before));
    let before = tuning.before.map_or(String::new(), |before| format!(", against {before}"));
    let status = if is_worse { TuningStatus::Reverted } else { TuningStatus::Kept };
    tuning.end(status, format!("with it, {after}{before}"), workspace.wall_now());
    if is_worse {
        versions::serve_own(&workspace.catalog, &workspace.config, &tuning, workspace.wall_now())?;
    }
    Ok(workspace.catalog.journal().record_tuning(&tuning)?)
}

pub(crate) fn better_setting(workspace: &Workspace, setting: Setting) -> Result<Option<Suggestion>> {
    let tunings = workspace.catalog.journal().tunings()?;
    let now = workspace.wall_now();
    let module = setting.module();
    let is_in_the_way = |tuning: &Tuning| match tuning.status {
        TuningStatus::Trial => tuning.setting.module() == module && now < tuning.started_at + REST,
        TuningStatus::Reverted => tuning.setting == setting && tuning.ended_at.is_some_and(|at| now < at + REST),
        TuningStatus::Kept => false,
    };
    let is_pending = |Decision { candidate, outcome, snapshot, .. }: &Decision| match outcome {
        _ if candidate.suggestion.subject != Subject::Tuning => false,
        Outcome::Reject => {
            candidate.suggestion.parameters.contains_key(setting.name()) && now < snapshot.wall_now + REST
        }
        outcome => !outcome.goes_ahead(),
    };
    // The user may have replaced the template with one that has a number of its own.
    let is_used = setting.template().is_none_or(|(name, _)| {
        workspace
            .config
            .templates
            .get(name)
            .is_some_and(|template| template.parameters.values().any(|text| text.contains(setting.name())))
    });
    let earlier = workspace.catalog.journal().standings(OWN_AGENT, module)?;
    if !is_used || tunings.iter().any(is_in_the_way) || earlier.iter().any(|earlier| is_pending(&earlier.decision)) {
        return Ok(None);
    }

    let set = outcomes_in_force(workspace, setting)?;
    let current = setting.value_in(&workspace.catalog.journal().own_version(&workspace.config)?);
    let better = set.better_value(setting, current, &setting.declared(&workspace.config.harness));
    let verification = match setting {
        Setting::TimeoutMultiplier => Metric::TimeoutRate,
        Setting::BackoffMultiplier => Metric::ErrorRate,
        Setting::MinSimilarity | Setting::HalfLifeDays => Metric::Score,
    };
    Ok(better.zip(set.results()).map(|((value, expected_gain), results)| Suggestion {
        agent: OWN_AGENT.into(),
        target_module: module.into(),
        action: format!("tune_{setting}"),
        parameters: Map::from_iter([(setting.to_string(), value.into())]),
        trigger: format!("at {current}, {results}"),
        expected_gain,
        risk: "results may worsen, and then the old value returns".into(),
        verification: verification.to_string(),
        subject: Subject::Tuning,
        ..Suggestion::default()
    }))
}

/// The caller is in the transaction of the decision.
pub(crate) fn begin_tuning(workspace: &Workspace, candidate: &Candidate) -> Result<()> {
    let read =
        |change: &Change| Some((Setting::from_name(&change.parameter)?, change.old_number()?, change.new.as_f64()?));
    let (setting, old, new) =
        candidate.changes.first().and_then(read).ok_or_else(|| Refused("it names no setting of rrsi".into()))?;
    let before = outcomes_in_force(workspace, setting)?.results();
    let now = workspace.wall_now();
    let suggestion_id = candidate.id.clone();
    let reason = candidate.suggestion.expected_gain.clone();
    let tuning = Tuning {
        suggestion_id,
        setting,
        old,
        new,
        started_at: now,
        ended_at: None,
        before,
        status: TuningStatus::Trial,
        reason,
    };
    versions::serve_own(&workspace.catalog, &workspace.config, &tuning, now)?;
    Ok(workspace.catalog.journal().record_tuning(&tuning)?)
}

/// Those since the setting got the value that it has.
fn outcomes_in_force(workspace: &Workspace, setting: Setting) -> Result<ReplaySet> {
    let changed_at = |tuning: Tuning| {
        tuning.ended_at.filter(|_| tuning.status == TuningStatus::Reverted).unwrap_or(tuning.started_at)
    };
    let own = workspace.catalog.journal().tunings()?.into_iter().filter(|tuning| tuning.setting == setting);
    replay_set(workspace, setting, own.map(changed_at).max().unwrap_or(Time::MIN))
}

fn replay_set(workspace: &Workspace, setting: Setting, since: Time) -> Result<ReplaySet> {
    let Some((template, parameter)) = setting.template() else {
        return Ok(ReplaySet::Recalls(workspace.catalog.memories().judged_servings(since)?));
    };
    let mut by_tool: BTreeMap<_, Vec<(Decision, Rollout)>> = BTreeMap::new();
    for (decision, rollout) in workspace.catalog.journal().rollouts_of_action(REFLECTOR, template)? {
        if rollout.phase != Phase::Cancelled {
            by_tool
                .entry((rollout.agent.clone(), rollout.target_module.clone()))
                .or_default()
                .push((decision, rollout));
        }
    }
    let repair = |chain: &[(Decision, Rollout)]| {
        let (first, began) = chain.first()?;
        let (_, ended) = chain.last()?;
        let old = first.candidate.old_values().get(parameter)?.as_f64()?;
        let promoted = chain.iter().rfind(|(_, rollout)| !rollout.phase.has_failed());
        let new = promoted.and_then(|(last, _)| last.candidate.suggestion.parameters.get(parameter)?.as_f64());
        (began.created_at >= since && old > 0.0 && ends_repair(ended, workspace.wall_now())).then(|| RepairChain {
            growth: new.map(|new| new / old),
            rollouts: chain.len() as u32,
            rolled_back: chain.iter().filter(|(_, rollout)| rollout.phase == Phase::RolledBack).count() as u32,
        })
    };
    let chains = by_tool
        .values()
        .flat_map(|all| all.chunk_by(|(_, earlier), (_, later)| !ends_repair(earlier, later.created_at)));
    Ok(ReplaySet::Repairs(chains.filter_map(repair).collect()))
}
