//! Chooses which suggestions to make: one open per parameter, and none soon after a failed one.

use std::time::Duration;

use rrsi_config::{AGENT_MODULE, ConfigVersion, MODEL, Metric};
use rrsi_decisions::decision::{Decision, Outcome};
use rrsi_decisions::query::{Query, Snapshot, Sql};
use rrsi_decisions::suggestion::{Candidate, REFLECTOR, Suggestion};
use rrsi_decisions::tuning::Setting;
use rrsi_findings::Finding;
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_memory::forgetting;
use rrsi_memory::lesson::{self, Drafter, Lesson, Sighting};
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::record::FailureClass;
use rrsi_model::text::value_text;
use rrsi_store::Workspace;
use rrsi_store::catalog::journal::Standing;
use rrsi_store::catalog::mailbox::FINDINGS_KEPT;
use serde_json::Map;

use crate::blanks::BlankLearner;
use crate::candidate::{Proposal, prepare};
use crate::day_figures::DayFigures;
use crate::examination::prepare_candidate;
use crate::regulator::regulate;
use crate::templates::{TemplateError, fill, fits};
use crate::tuning::{better_setting, ends_repair, review_tuning};
use crate::{ControlError, Result};

const FINDINGS: &str = "SELECT * FROM findings";
/// A large fleet has thousands of findings of low scores, and only a template can act on one.
const FINDINGS_IN_USE: &str = "
    SELECT * EXCEPT (place) FROM (SELECT *, row_number() OVER () AS place FROM findings)
    WHERE place <= $shown OR failure_class <> 'SCORE_LOW' OR array_has($agents, agent)
    ORDER BY place";

/// What one round of reflection found and decided.
#[derive(Debug, Default)]
pub struct Reflection {
    /// The most harmful first.
    pub findings: Vec<Finding>,
    pub decisions: Vec<Decision>,
    /// Earlier decisions that kept a finding from making a new suggestion.
    pub standing: Vec<Decision>,
    /// On the lessons that it drafted.
    pub lessons: Vec<Decision>,
    /// It costs only the drafts.
    pub drafting_error: Option<ControlError>,
    /// A broken template costs only its own suggestions.
    pub template_errors: Vec<TemplateError>,
}

#[derive(Default)]
pub struct Reflector {
    drafter: Drafter,
    blanks: BlankLearner,
    is_unattended: bool,
}

impl Reflector {
    /// Its reflections leave out findings that nothing shows or acts on.
    pub fn unattended() -> Self {
        Self { is_unattended: true, ..Self::default() }
    }

    fn findings(&self, workspace: &mut Workspace, snapshot: Snapshot) -> Result<Vec<Finding>> {
        let config = &workspace.config;
        let answers_low_scores = |agent: &&String| {
            let low = Finding { agent: (*agent).clone(), failure_class: FailureClass::ScoreLow, ..Finding::default() };
            config.templates.values().any(|template| fits(template, &low, config))
        };
        let query = Query::new(if self.is_unattended { FINDINGS_IN_USE } else { FINDINGS }, snapshot)
            .with("shown", FINDINGS_KEPT)
            .with("agents", Vec::from_iter(config.tasks.agents.keys().filter(answers_low_scores)));
        Ok(workspace.rows(query)?)
    }

    /// Finds what keeps failing, and decides on each suggestion that the templates make of it.
    pub fn reflect(&mut self, workspace: &mut Workspace) -> Result<Reflection> {
        let mut snapshot = workspace.snapshot()?;
        let mut findings = self.findings(workspace, snapshot)?;
        if self.blanks.learn(workspace, &findings, snapshot)? {
            snapshot = workspace.snapshot()?;
            findings = self.findings(workspace, snapshot)?;
        }
        workspace.catalog.mailbox().set_last_findings(snapshot.now, &findings)?;
        let has_template = |finding: &&Finding| {
            workspace.config.templates.values().any(|template| fits(template, finding, &workspace.config))
        };
        let answerable: Vec<_> =
            findings.iter().filter(|finding| finding.recent && !finding.non_production).filter(has_template).collect();
        let mut reflection = Reflection::default();
        if !answerable.is_empty() {
            let day = DayFigures::read_behind(&answerable, &mut workspace.sql, snapshot)?;
            let _one_decider = workspace.lock_for_deciding()?;
            let mut candidates = Vec::new();
            let (of_scores, of_calls): (Vec<_>, Vec<_>) =
                answerable.into_iter().partition(|finding| finding.failure_class == FailureClass::ScoreLow);
            let drifting: Vec<ScoreKey> = match of_scores.is_empty() {
                true => Vec::new(),
                false => {
                    workspace.sql.rows("SELECT agent, capability FROM drift WHERE status = 'drifting'", snapshot)?
                }
            };
            for finding in of_calls {
                suggest(workspace, finding, false, &day, snapshot, &mut candidates, &mut reflection)?;
            }
            // A failing call lowers scores too, so its fix gets the agent's turn, and its watch, first.
            let open = workspace.catalog.journal().open_rollouts()?.into_iter().map(|open| open.value);
            let mending = open
                .filter(|rollout| {
                    rollout.target_module != AGENT_MODULE || rollout.verification == Metric::ErrorRate.name()
                })
                .map(|rollout| rollout.agent);
            let mending: Vec<_> = mending.chain(candidates.iter().map(|made| made.suggestion.agent.clone())).collect();
            for finding in of_scores.into_iter().filter(|finding| !mending.contains(&finding.agent)) {
                let is_its = |key: &ScoreKey| {
                    key.agent == finding.agent && finding.capability.as_deref() == Some(&key.capability)
                };
                suggest(
                    workspace,
                    finding,
                    !drifting.iter().any(is_its),
                    &day,
                    snapshot,
                    &mut candidates,
                    &mut reflection,
                )?;
            }
            candidates.sort_by_key(|candidate| !candidate.high_risk);
            for candidate in candidates {
                reflection.decisions.push(regulate(workspace, candidate)?);
            }
        }
        let sessions = self.drafter.sessions_to_read(workspace, &findings, snapshot).map_err(ControlError::from);
        match sessions.and_then(|sessions| propose_lessons(workspace, sessions, snapshot)) {
            Ok(lessons) => reflection.lessons = lessons,
            Err(error) => reflection.drafting_error = Some(error),
        }
        Ok(Reflection { findings, ..reflection })
    }
}

fn suggest(
    workspace: &Workspace,
    finding: &Finding,
    is_at_usual_score: bool,
    day: &DayFigures,
    now: Snapshot,
    candidates: &mut Vec<Candidate>,
    reflection: &mut Reflection,
) -> Result<()> {
    let config = &workspace.config;
    let agent = &finding.agent;
    let Some((current, figures)) =
        workspace.catalog.journal().current_version(&workspace.config, agent)?.zip(day.behind(finding))
    else {
        return Ok(());
    };
    let standings = workspace.catalog.journal().standings(agent, finding.module())?;
    if is_mended(finding, &standings, config.regularization.rollout.of_agent(agent).settle()) {
        return Ok(());
    }
    // Why a person undid a change says nothing about what to try next.
    let is_in_vain = |rollout: &Rollout| {
        rollout.phase.has_failed() && rollout.by.is_none() && rollout.base_version == current.version
    };
    let failed_rollouts = standings.iter().filter(|earlier| earlier.rollout.as_ref().is_some_and(is_in_vain));
    let failed: Map<_, _> =
        failed_rollouts.flat_map(|earlier| earlier.decision.candidate.suggestion.parameters.clone()).collect();
    let tuned = workspace.catalog.journal().own_version(config)?;
    let configured = rrsi_decisions::tuning::configured_own(config);
    let wait = Duration::from_hours(config.harness.reflector.wait_after_failure_hours.into());

    for (name, template) in config.templates.iter().filter(|(_, template)| fits(template, finding, config)) {
        // A tuned multiplier is what whole repairs have needed, so it is taken only once in each.
        let alike = standings.iter().filter(|earlier| earlier.decision.candidate.suggestion.action == *name);
        let last =
            alike.filter_map(|earlier| earlier.rollout.as_ref()).rfind(|rollout| rollout.phase != Phase::Cancelled);
        let own = if last.is_none_or(|last| ends_repair(last, now.wall_now)) { &tuned } else { &configured };
        let suggestion = match fill((name, template), finding, figures, &current, &failed, own, config) {
            Ok(Some(suggestion)) => suggestion,
            Ok(None) => continue,
            Err(error) => {
                reflection.note_error(error);
                continue;
            }
        };
        // Whatever a template says: nobody could tell what an unpriced model costs, and a usual score needs no mending.
        if let Some(model) = suggestion.parameters.get(MODEL)
            && (is_at_usual_score || config.prices.of_model(&value_text(model)).is_none())
        {
            continue;
        }
        // Or a tuned multiplier would come to harmful values sooner than the configured one does.
        let rolled_back = standings.iter().filter(|earlier| {
            earlier.rollout.as_ref().is_some_and(|rollout| is_in_vain(rollout) && rollout.phase == Phase::RolledBack)
        });
        let skipped = rolled_back.map(|earlier| steps_skipped(name, &earlier.decision.candidate, &tuned, &configured));
        match in_the_way(&suggestion, &standings, &current, now, wait, skipped.max().unwrap_or(0)) {
            Some(earlier) if reflection.standing.contains(earlier) => {}
            Some(earlier) => reflection.standing.push(earlier.clone()),
            None if candidates.iter().any(|made| overlap(&made.suggestion, &suggestion)) => {}
            None => {
                let proposal = Proposal { suggestion, source: REFLECTOR.into(), effort: template.effort };
                let finding = Some(finding.clone());
                candidates.push(Candidate { finding, ..prepare(proposal, Some(&current), config, day) });
            }
        }
    }
    Ok(())
}

impl Reflection {
    fn note_error(&mut self, error: TemplateError) {
        if self.template_errors.iter().all(|known| known.template != error.template) {
            self.template_errors.push(error);
        }
    }
}

fn overlap(a: &Suggestion, b: &Suggestion) -> bool {
    (&a.agent, &a.target_module) == (&b.agent, &b.target_module)
        && a.parameters.keys().any(|name| b.parameters.contains_key(name))
}

/// A finding covers 24 hours, so it outlives its fix. It counts again once it recurs under the new config.
fn is_mended(finding: &Finding, standings: &[Standing], settle: Duration) -> bool {
    let rollouts = standings.iter().filter_map(|earlier| earlier.rollout.as_ref());
    let promotions = rollouts.filter(|rollout| rollout.phase.is_promoted() && rollout.scope.is_everyone());
    promotions.filter_map(|rollout| rollout.ended_at).any(|promoted_at| finding.last_seen <= promoted_at + settle)
}

/// How many steps of the configured multiplier the tuned one passed over, in this change by this template.
fn steps_skipped(template: &str, made: &Candidate, tuned: &ConfigVersion, configured: &ConfigVersion) -> usize {
    let skipped_by = |setting: &Setting| {
        let is_its_own = made.source == REFLECTOR && made.suggestion.action == template;
        let (_, parameter) = setting.template().filter(|(name, _)| is_its_own && *name == template)?;
        let change = made.changes.iter().find(|change| change.parameter == parameter)?;
        let growth = (change.new.as_f64()? / change.old_number()?).min(setting.value_in(tuned));
        Some((growth.log(setting.value_in(configured).max(1.01)).round() as usize).saturating_sub(1))
    };
    Setting::ALL.iter().find_map(skipped_by).unwrap_or(0)
}

/// An earlier suggestion that is still open, or failed too recently. Each failure doubles the wait, as does each skipped step.
fn in_the_way<'s>(
    suggestion: &Suggestion,
    standings: &'s [Standing],
    current: &ConfigVersion,
    now: Snapshot,
    wait: Duration,
    skipped_steps: usize,
) -> Option<&'s Decision> {
    let alike: Vec<_> =
        standings.iter().filter(|earlier| overlap(&earlier.decision.candidate.suggestion, suggestion)).collect();
    let is_open = |Standing { decision, rollout }: &Standing| match rollout {
        Some(rollout) => rollout.phase < Phase::Watch,
        None => decision.outcome != Outcome::Reject,
    };
    if let Some(open) = alike.iter().rfind(|earlier| is_open(earlier)) {
        return Some(&open.decision);
    }
    let failures: Vec<_> =
        alike.iter().filter_map(|earlier| Some((since_failure(earlier, current, now)?, &earlier.decision))).collect();
    let (elapsed, decision) = failures.last()?;
    let after_step = |step: usize| wait * (1 << step.min(5));
    let last_step = failures.len() - 1 + skipped_steps;
    // The waits that the skipped steps would have had are made up for at the first failure.
    let made_up = if failures.len() == 1 { (0..last_step.min(5)).map(after_step).sum() } else { Duration::ZERO };
    (*elapsed < made_up + after_step(last_step)).then_some(decision)
}

/// How long ago, if it was a change to this config that failed.
fn since_failure(
    Standing { decision, rollout }: &Standing,
    current: &ConfigVersion,
    now: Snapshot,
) -> Option<Duration> {
    // An outsider's bad idea says nothing about ours, and must not be able to silence us.
    let is_ours = decision.candidate.source == REFLECTOR;
    match rollout {
        Some(rollout) if rollout.phase.has_failed() && rollout.base_version == current.version => {
            let ended_at = rollout.ended_at.filter(|_| is_ours || rollout.by.is_some())?;
            Some(now.wall_now.since(ended_at))
        }
        _ => {
            let is_on_this_config = decision.candidate.base_version.as_ref() == Some(&current.version);
            (is_ours && is_on_this_config && decision.outcome == Outcome::Reject)
                .then_some(now.now.since(decision.snapshot.now))
        }
    }
}

/// A module has one change on trial at a time, so that its results have one cause.
pub fn tune(workspace: &mut Workspace) -> Result<Vec<Decision>> {
    let mut decisions = Vec::new();
    if workspace.config.harness.reflector.self_tuning {
        let _one_decider = workspace.lock_for_deciding()?;
        Setting::ALL
            .iter()
            .try_for_each(|setting| workspace.catalog.atomically(|| review_tuning(workspace, *setting)))?;
        for setting in Setting::ALL {
            if let Some(suggestion) = better_setting(workspace, *setting)? {
                let candidate = prepare_candidate(workspace, Proposal::from_outside(suggestion, REFLECTOR))?;
                decisions.push(regulate(workspace, candidate)?);
            }
        }
    }
    Ok(decisions)
}

/// Forgets the memories that have lost their value, after drafting what lessons it can from them.
/// Returns how many went, and the decisions on those drafts.
pub fn forget(workspace: &mut Workspace) -> Result<(usize, Vec<Decision>)> {
    let snapshot = workspace.snapshot()?;
    let fading = forgetting::fading(workspace, snapshot)?;
    let sessions = forgetting::sessions_to_learn_from(workspace, &fading)?;
    let drafts = propose_lessons(workspace, sessions, snapshot)?;
    forgetting::forget(workspace, &fading, snapshot)?;
    Ok((fading.len(), drafts))
}

fn propose_lessons(workspace: &mut Workspace, sessions: Vec<Sighting>, snapshot: Snapshot) -> Result<Vec<Decision>> {
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let corrections = lesson::corrections(workspace, &sessions, snapshot)?;
    let _one_decider = workspace.lock_for_deciding()?;
    let drafts = lesson::draft_from(workspace, &corrections)?;
    let propose = |draft: Lesson| {
        let candidate = prepare_candidate(workspace, Proposal::from_outside(draft.into_suggestion(), REFLECTOR))?;
        regulate(workspace, candidate)
    };
    drafts.into_iter().map(propose).collect()
}
