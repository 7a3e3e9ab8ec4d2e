//! rrsi's own settings: a change is proposed from a replay of past outcomes, meets the anchors, and
//! is in force on trial until there are enough new outcomes to keep it or to go back.

use std::collections::BTreeMap;
use std::time::Duration;

use rrsi_model::decision::{Decision, Outcome};
use rrsi_model::query::Sql;
use rrsi_model::rollout::{Phase, Rollout};
use rrsi_model::suggestion::{Candidate, Change, Metric, Subject, Suggestion};
use rrsi_model::time::{DAY, Time};
use rrsi_model::tuning::{OWN_AGENT, Repair, ReplaySet, Setting, Tuning, TuningStatus};
use serde_json::Map;

use crate::ControlError::Refused;
use crate::candidate::Proposal;
use crate::reflector::{SOURCE, STANDINGS};
use crate::{Control, Result, versions};

/// After a change that was refused or undone, its setting is left alone for this long.
const REST: Duration = Duration::from_hours(30 * 24);
/// A repair is over if no rollout follows within this long: after a promotion, and after a failure.
const QUIET: [Duration; 2] = [DAY, Duration::from_hours(4 * 24)];

/// If no other rollout has followed it by then.
pub(crate) fn ends_repair(last: &Rollout, by: Time) -> bool {
    last.ended_at.is_some_and(|at| by >= at + QUIET[usize::from(last.phase.has_failed())])
}

impl<S: Sql> Control<S> {
    /// A module has one change on trial at a time, so that its results have one cause.
    pub fn tune(&mut self) -> Result<Vec<Decision>> {
        let mut decisions = Vec::new();
        if self.config.harness.reflector.self_tuning {
            let _one_decider = self.catalog.folder().lock_for_deciding()?;
            Setting::ALL.iter().try_for_each(|setting| self.catalog.atomically(|| self.review_tuning(*setting)))?;
            for setting in Setting::ALL {
                if let Some(suggestion) = self.better_setting(*setting)? {
                    let candidate = self.prepare(Proposal::from_outside(suggestion, SOURCE))?;
                    decisions.push(self.regulate(candidate)?);
                }
            }
        }
        Ok(decisions)
    }

    fn review_tuning(&self, setting: Setting) -> Result<()> {
        let is_standing = |tuning: &Tuning| tuning.setting == setting && tuning.status != TuningStatus::Reverted;
        let Some(mut tuning) = self.catalog.tunings()?.into_iter().rfind(is_standing) else { return Ok(()) };
        if setting.value_in(&versions::own(&self.catalog, &self.config)?) != tuning.new {
            tuning.end(
                TuningStatus::Reverted,
                "a person rolled it back, or edited the setting".into(),
                self.wall_now(),
            );
            return Ok(self.catalog.record_tuning(&tuning)?);
        } else if tuning.status == TuningStatus::Kept {
            return Ok(());
        }
        let Some(after) = self.replay_set(setting, tuning.started_at)?.results() else { return Ok(()) };
        let is_worse = tuning.before.is_some_and(|before| after.is_worse_than(before));
        let before = tuning.before.map_or(String::new(), |before| format!(", against {before}"));
        let status = if is_worse { TuningStatus::Reverted } else { TuningStatus::Kept };
        tuning.end(status, format!("with it, {after}{before}"), self.wall_now());
        if is_worse {
            versions::serve_own(&self.catalog, &self.config, &tuning, self.wall_now())?;
        }
        Ok(self.catalog.record_tuning(&tuning)?)
    }

    fn better_setting(&self, setting: Setting) -> Result<Option<Suggestion>> {
        let (tunings, now, module) = (self.catalog.tunings()?, self.wall_now(), setting.module());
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
            self.config
                .templates
                .get(name)
                .is_some_and(|template| template.parameters.values().any(|text| text.contains(setting.name())))
        });
        let earlier = self.catalog.standings(OWN_AGENT, module, STANDINGS)?;
        if !is_used || tunings.iter().any(is_in_the_way) || earlier.iter().any(|earlier| is_pending(&earlier.decision))
        {
            return Ok(None);
        }

        let (set, current) =
            (self.outcomes_in_force(setting)?, setting.value_in(&versions::own(&self.catalog, &self.config)?));
        let better = set.better_value(setting, current, &setting.declared(&self.config.harness));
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
    pub(crate) fn begin_tuning(&self, candidate: &Candidate) -> Result<()> {
        let read = |change: &Change| {
            Some((Setting::from_name(&change.parameter)?, change.old_number()?, change.new.as_f64()?))
        };
        let (setting, old, new) =
            candidate.changes.first().and_then(read).ok_or_else(|| Refused("it names no setting of rrsi".into()))?;
        let (before, now) = (self.outcomes_in_force(setting)?.results(), self.wall_now());
        let (suggestion_id, reason) = (candidate.id.clone(), candidate.suggestion.expected_gain.clone());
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
        versions::serve_own(&self.catalog, &self.config, &tuning, now)?;
        Ok(self.catalog.record_tuning(&tuning)?)
    }

    /// Those since the setting got the value that it has.
    fn outcomes_in_force(&self, setting: Setting) -> Result<ReplaySet> {
        let changed_at = |tuning: Tuning| {
            tuning.ended_at.filter(|_| tuning.status == TuningStatus::Reverted).unwrap_or(tuning.started_at)
        };
        let own = self.catalog.tunings()?.into_iter().filter(|tuning| tuning.setting == setting);
        self.replay_set(setting, own.map(changed_at).max().unwrap_or(Time::MIN))
    }

    fn replay_set(&self, setting: Setting, since: Time) -> Result<ReplaySet> {
        let Some((template, parameter)) = setting.template() else {
            return Ok(ReplaySet::Recalls(self.catalog.judged_servings(since)?));
        };
        let mut by_tool: BTreeMap<_, Vec<(Decision, Rollout)>> = BTreeMap::new();
        for (decision, rollout) in self.catalog.rollouts_of_action(SOURCE, template)? {
            if rollout.phase != Phase::Cancelled {
                by_tool
                    .entry((rollout.agent.clone(), rollout.target_module.clone()))
                    .or_default()
                    .push((decision, rollout));
            }
        }
        let repair = |chain: &[(Decision, Rollout)]| {
            let ((first, began), (_, ended)) = (chain.first()?, chain.last()?);
            let old = first.candidate.old_values().get(parameter)?.as_f64()?;
            let promoted = chain.iter().rfind(|(_, rollout)| !rollout.phase.has_failed());
            let new = promoted.and_then(|(last, _)| last.candidate.suggestion.parameters.get(parameter)?.as_f64());
            (began.created_at >= since && old > 0.0 && ends_repair(ended, self.wall_now())).then(|| Repair {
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
}
