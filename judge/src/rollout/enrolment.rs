//! Which rollouts a session is part of, and what it adds to their arms. The dataflow does this as sessions change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use rrsi_config::{AGENT_MODULE, Config, Scope};
use rrsi_model::Label;
use rrsi_model::pane::PaneSums;
use rrsi_model::pane::arms::{Arm, ArmKey, ArmSums, Observation, Quantity, UNITS_PER_POINT};
use rrsi_model::record::LabelField;
use rrsi_model::session::{RoutineBlanks, Session, Standards};
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};

use super::{EvaluationWindow, Rollout, Split};

/// How far an agent's clock may be from ours before the start of a split is misjudged.
const CLOCK_SKEW: Duration = Duration::from_mins(5);
const FINEST_SLICE: Duration = Duration::from_millis(100);

/// What the dataflow must know of the rollouts that have sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trials {
    by_agent: BTreeMap<String, Vec<Trial>>,
    suggestion_ids: BTreeSet<Label>,
    routine_blanks: RoutineBlanks,
    low_score: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Trial {
    suggestion_id: Label,
    /// `None` for a change of the agent itself.
    tool: Option<String>,
    scope: Scope,
    base_version: String,
    version: String,
    split: Split,
    windows: Vec<EvaluationWindow>,
    is_promoted: bool,
    settle: Duration,
    max_session: Duration,
}

impl Trials {
    /// `leases` has the end of each split's lease.
    pub fn new<'r>(
        open: impl IntoIterator<Item = &'r Rollout>,
        leases: &BTreeMap<String, Time>,
        routine_blanks: RoutineBlanks,
        config: &Config,
    ) -> Self {
        let mut by_agent: BTreeMap<String, Vec<Trial>> = BTreeMap::new();
        for rollout in open.into_iter().filter(|rollout| !rollout.windows.is_empty()) {
            let settings = config.regularization.rollout.of_agent(&rollout.agent);
            let mut windows = rollout.windows.clone();
            if let Some(last) = windows.last_mut().filter(|_| rollout.phase.has_split()) {
                last.until = Some(leases.get(&rollout.suggestion_id).copied().unwrap_or(last.since));
            }
            by_agent.entry(rollout.agent.clone()).or_default().push(Trial {
                suggestion_id: rollout.suggestion_id.as_str().into(),
                tool: Some(rollout.target_module.clone()).filter(|module| module != AGENT_MODULE),
                scope: rollout.scope.clone(),
                base_version: rollout.base_version.clone(),
                version: rollout.version.clone(),
                split: rollout.split(),
                windows,
                is_promoted: rollout.phase.is_promoted(),
                settle: settings.settle(),
                max_session: settings.max_session(),
            });
        }
        let suggestion_ids = by_agent.values().flatten().map(|trial| trial.suggestion_id.clone()).collect();
        Self { by_agent, suggestion_ids, routine_blanks, low_score: config.harness.classes.low_score.0 }
    }

    pub fn is_empty(&self) -> bool {
        self.by_agent.is_empty()
    }

    /// Each agent that has one, and when its oldest began.
    pub fn agents(&self) -> impl Iterator<Item = (&str, Time)> {
        let began = |trials: &[Trial]| trials.iter().map(|trial| trial.windows[0].since).min().unwrap_or_default();
        self.by_agent.iter().map(move |(agent, trials)| (agent.as_str(), began(trials)))
    }

    fn has(&self, id: &str) -> bool {
        self.suggestion_ids.contains(id)
    }

    /// Whether its agent has a rollout.
    pub fn may_enrol(&self, session: &Session) -> bool {
        !self.of(session).is_empty()
    }

    fn of(&self, session: &Session) -> &[Trial] {
        self.by_agent.get(session.agent()).filter(|_| !session.state.non_production).map_or(&[], Vec::as_slice)
    }
}

/// When a session began by its own clock. Its arrival orders those that have only the time of their chunk.
type Start = (Time, i64);

fn start_of(session: &Session) -> Option<Start> {
    Some((session.state.started_at?, session.state.first_arrival?.0))
}

/// One worker's part in rollouts.
///
/// Sessions that fetched their config just before a split began are logged just after, and would swell one arm.
/// So a window is taken to open with the first session whose version shows it, which needs no agreement of clocks.
#[derive(Default)]
pub struct Enrolment {
    /// By rollout and the start of the window.
    openings: HashMap<(Label, Time), Start>,
}

impl Enrolment {
    /// Comes first for all the sessions of a tick.
    pub fn note_openings(&mut self, id: &str, session: &Session, trials: &Trials) {
        let Some((start, version)) = start_of(session).zip(session.label(LabelField::ConfigVersion)) else { return };
        for trial in trials.of(session) {
            let (place, Some((last, earlier))) = (trial.split.place_of(id), trial.windows.split_last()) else {
                continue;
            };
            let before = match earlier.last().filter(|before| before.until.is_none()) {
                Some(before) => trial.version_under(before, place),
                None if trial.is_promoted => &trial.version,
                None => &trial.base_version,
            };
            if version == trial.version_under(last, place) && version != before && start.0 >= last.since - CLOCK_SKEW {
                let opening = self.openings.entry((trial.suggestion_id.clone(), last.since)).or_insert(start);
                *opening = start.min(*opening);
            }
        }
    }

    /// Takes back what the session had added to each arm, and adds it as it is now. `own` has its value of each of the
    /// user's metrics, by their ids.
    pub fn update(
        &self,
        id: &str,
        session: &mut Session,
        own: &[(u32, f64)],
        trials: &Trials,
        panes: &mut PaneSums<ArmKey, ArmSums>,
    ) {
        let standards = Standards { low_score: trials.low_score, routine_blanks: &trials.routine_blanks };
        let observe = |trial: &Trial| self.observe(id, session, own, trial, standards);
        let new = Vec::from_iter(trials.of(session).iter().filter_map(observe));
        if new != session.state.observations {
            let of_open_rollouts = session.state.observations.iter().filter(|old| trials.has(&old.suggestion_id));
            of_open_rollouts.for_each(|old| old.add_to(panes, true));
            new.iter().for_each(|new| new.add_to(panes, false));
            session.state.observations = new;
        }
    }

    /// The window that it began in, if the split was being served.
    fn window_of<'t>(&self, start: Start, first_seen: Time, trial: &'t Trial) -> Option<&'t EvaluationWindow> {
        let has_opened = |window: &&EvaluationWindow| {
            start.0 >= window.since + CLOCK_SKEW
                || self
                    .openings
                    .get(&(trial.suggestion_id.clone(), window.since))
                    .is_some_and(|opening| start >= *opening)
        };
        let window = trial.windows.iter().rfind(has_opened)?;
        window.until.is_none_or(|until| start.0.min(first_seen) <= until).then_some(window)
    }

    fn observe(
        &self,
        id: &str,
        session: &Session,
        own: &[(u32, f64)],
        trial: &Trial,
        standards: Standards<'_>,
    ) -> Option<Observation> {
        let start = start_of(session)?;
        let (first_seen, last_seen) = session.state.seen?;
        let version = session.label(LabelField::ConfigVersion).filter(|_| !session.state.has_mixed_versions);
        let tenant = session.label(LabelField::Tenant);
        let place = trial.split.place_of(id);
        let window = self.window_of(start, first_seen, trial);
        let window = window.filter(|_| trial.scope.covers(tenant, Some(session.capability())));
        let was_exposed = !trial.is_promoted
            && version == Some(&trial.version)
            && start.0 >= trial.windows[0].since - trial.max_session;
        let (window, arm, is_left_out) = match window {
            Some(window) if version == Some(trial.version_under(window, place)) => {
                (window, window.arm_at(place), false)
            }
            // Whatever else is odd about it, the change has been tried on it.
            _ if was_exposed => (trial.windows.last()?, Arm::Trial, false),
            Some(window) => (window, window.arm_at(place), true),
            None => return None,
        };

        let (values, has_reached_tool) =
            if is_left_out { (vec![(Quantity::LeftOut, 0)], false) } else { measure(session, own, trial, standards) };
        // Quiet and age go by when rrsi read the steps, so an agent's clock cannot hasten them.
        let settles_at = (last_seen + trial.settle).min(first_seen + trial.max_session);
        let slice = (trial.settle / 10).max(FINEST_SLICE);
        Some(Observation {
            suggestion_id: trial.suggestion_id.clone(),
            stratum: window.stratum,
            arm,
            settles_at: Time(settles_at.0 - 1).floor(slice) + slice,
            has_reached_tool,
            tenant: tenant.map(Label::from),
            capability: session.capability().into(),
            values,
        })
    }

    /// Forgets the rollouts that have ended.
    pub fn keep_only(&mut self, trials: &Trials) {
        self.openings.retain(|(id, _), _| trials.has(id));
    }
}

impl Trial {
    fn version_under(&self, window: &EvaluationWindow, place: f64) -> &str {
        if window.arm_at(place) == Arm::Trial { &self.version } else { &self.base_version }
    }
}

/// Also says whether the session called the changed tool.
fn measure(
    session: &Session,
    own: &[(u32, f64)],
    trial: &Trial,
    standards: Standards<'_>,
) -> (Vec<(Quantity, i64)>, bool) {
    let state = &session.state;
    let attempts = session.state.trail.attempts(trial.tool.as_deref());
    let mut outcome = session.outcome(&attempts);
    let is_model_labelled = outcome.score.is_none() && state.model_score.is_some();
    outcome.score = outcome.score.or(state.model_score);

    let units = |share: f64| (share * UNITS_PER_POINT).round() as i64;
    let calls = attempts.target;
    let rate = |failed: i64| (calls.calls > 0).then(|| units(failed as f64 / calls.calls as f64));
    // A session that crashed before it spent anything cost nothing. Any other that logs no cost has an unknown one.
    let cost =
        state.cost_nanos.or(outcome.ends_in_failure(standards).then_some(0)).filter(|_| state.unpriced_steps == 0);
    let values = [
        (Quantity::Score, outcome.score.map(units)),
        (Quantity::FailureFree, Some(units(outcome.is_failure_free(standards).into()))),
        (if outcome.succeeded(standards) { Quantity::CostOfSuccess } else { Quantity::CostOfFailure }, cost),
        (Quantity::Time, state.duration_micros()),
        (Quantity::Violations, Some(units((state.boundary_violations > 0).into()))),
        (Quantity::TimeoutRate, rate(calls.timeouts)),
        (Quantity::ErrorRate, rate(calls.errors)),
        (Quantity::EmptyRate, rate(calls.blanks)),
        (Quantity::Answered, state.has_answer.then_some(0)),
        (Quantity::Disliked, state.signals.filter(|signals| *signals < 0).map(|_| 0)),
        (Quantity::ModelLabelled, is_model_labelled.then_some(0)),
    ];
    let own = own.iter().map(|(id, value)| (Quantity::Own(*id), units(*value)));
    let values = values.into_iter().filter_map(|(quantity, value)| Some((quantity, value?))).chain(own).collect();
    (values, trial.tool.is_some() && calls.calls > 0)
}
