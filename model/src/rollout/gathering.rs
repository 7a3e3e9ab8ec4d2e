//! Turns the records of a stretch, in any order, into one observation per settled session.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::{Arms, Evidence, Measure, Moments, Rollout};
use crate::Label;
use crate::config::AGENT_MODULE;
use crate::record::{Arrival, DEFAULT_LABEL, FailureClass};
use crate::session::{FirstLabel, Score, keep_first, session_hash};
use crate::time::Time;

/// A session counts for at most this many times the mean cost or time of both arms. One
/// runaway then cannot hide a difference, while many still show.
const OUTLIER_CAP: f64 = 20.0;
/// Bounds the memory of a check, however busy the agent is.
const MAX_SESSIONS: usize = 1_000_000;

/// A step, or with no `step_id` a score.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub session_id: &'a str,
    pub step_id: Option<i64>,
    pub agent: &'a str,
    pub capability: &'a str,
    pub config_version: Option<&'a str>,
    pub tool: Option<&'a str>,
    pub input: Option<&'a str>,
    pub ts: Time,
    /// `ts` is the record's own, and not when it was delivered.
    pub is_timed: bool,
    pub duration_ms: Option<f64>,
    pub errored: bool,
    pub failure_class: FailureClass,
    pub eval_score: Option<f64>,
    pub cost_usd: Option<f64>,
    pub has_tokens: bool,
    pub arrival: Arrival,
    pub commit: i64,
}

/// Quiet and age go by when records were committed, so an agent's clock cannot hasten them.
#[derive(Clone, Copy, Debug)]
pub struct Settled {
    /// A session is judged if its last record is in this commit or before,
    pub quiet_since: i64,
    /// or its first is in this one or before.
    pub begun_by: i64,
}

struct Attempt {
    /// Equal for a call and its retries: the same step, tool and input.
    call: u64,
    failure: Option<Measure>,
    is_of_target: bool,
}

#[derive(Default)]
struct Session {
    agent: FirstLabel,
    capability: FirstLabel,
    version: Option<Label>,
    has_mixed_versions: bool,
    has_step: bool,
    /// The first record's arrival and commit.
    first: Option<(Arrival, i64)>,
    last_commit: i64,
    score: Option<Score>,
    model_score: Option<f64>,
    cost_usd: Option<f64>,
    has_unpriced_step: bool,
    busy_ms: Option<f64>,
    /// From the start of the first timed step to the end of the last, in milliseconds.
    span_ms: Option<(f64, f64)>,
    attempts: Vec<Attempt>,
}

impl Session {
    fn observe(&mut self, record: &Observation<'_>, target: &str) {
        let Observation { step_id, ts, arrival, commit, duration_ms, .. } = *record;
        self.first = self.first.into_iter().chain([(arrival, commit)]).min();
        self.last_commit = self.last_commit.max(commit);
        let score = record.eval_score.map(|value| Score { value, step_id, ts, arrival });
        self.score = self.score.into_iter().chain(score).max_by(Score::rank);
        let Some(step_id) = step_id else { return };

        self.has_step = true;
        let named = |label| Some(label).filter(|label| *label != DEFAULT_LABEL);
        keep_first(&mut self.agent, step_id, named(record.agent));
        keep_first(&mut self.capability, step_id, named(record.capability));
        if let Some(version) = record.config_version {
            self.has_mixed_versions |= self.version.get_or_insert_with(|| version.into()) != version;
        }
        let add = |sum: Option<f64>, part: Option<f64>| sum.into_iter().chain(part).reduce(|a, b| a + b);
        (self.cost_usd, self.busy_ms) = (add(self.cost_usd, record.cost_usd), add(self.busy_ms, duration_ms));
        self.has_unpriced_step |= record.cost_usd.is_none() && record.has_tokens;
        if record.is_timed {
            let end = ts.0 as f64 / 1000.0;
            let start = end - duration_ms.unwrap_or(0.0);
            self.span_ms = Some(self.span_ms.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
        }
        if let Some(tool) = record.tool {
            let failure = match record.failure_class {
                // A call that succeeded is no failure for being slow, or a longer limit would prove itself.
                FailureClass::Timeout if record.errored => Some(Measure::TimeoutRate),
                FailureClass::ToolError => Some(Measure::ErrorRate),
                FailureClass::EmptyOutput => Some(Measure::EmptyRate),
                _ => None,
            };
            let call = FixedState::default().hash_one((step_id, tool, record.input));
            self.attempts.push(Attempt { call, failure, is_of_target: target == AGENT_MODULE || target == tool });
        }
    }

    fn ran(&self, version: &str) -> bool {
        !self.has_mixed_versions && self.version.as_deref() == Some(version)
    }

    /// Indexed by [`Measure`].
    fn measures(&mut self) -> [Option<f64>; Measure::ALL.len()] {
        // A success sorts first, so a call has failed only if every attempt has.
        self.attempts.sort_unstable_by_key(|attempt| (attempt.call, attempt.failure));
        self.attempts.dedup_by_key(|attempt| attempt.call);
        let of_target = || self.attempts.iter().filter(|call| call.is_of_target);
        std::array::from_fn(|index| match Measure::ALL[index] {
            Measure::Score => self.score.map(|score| score.value).or(self.model_score),
            Measure::FailureFree => Some(self.attempts.iter().all(|call| call.failure.is_none()).into()),
            Measure::Cost => self.cost_usd.filter(|_| !self.has_unpriced_step),
            Measure::Latency => {
                self.busy_ms.into_iter().chain(self.span_ms.map(|(start, end)| end - start)).reduce(f64::max)
            }
            rate => {
                let (failed, calls) =
                    (of_target().filter(|call| call.failure == Some(rate)).count(), of_target().count());
                (calls > 0).then(|| failed as f64 / calls as f64)
            }
        })
    }
}

fn label(first: &FirstLabel) -> &str {
    first.as_ref().map_or(DEFAULT_LABEL, |(_, label)| label)
}

pub struct Gathering<'r> {
    rollout: &'r Rollout,
    sessions: HashMap<Label, Session>,
    max_sessions: usize,
    /// Past `max_sessions`, only those are kept whose hash starts with this many zeros. That is
    /// a fair sample of whole sessions, since the split has another hash.
    halvings: u32,
}

impl<'r> Gathering<'r> {
    pub fn new(rollout: &'r Rollout) -> Self {
        Self::of_at_most(MAX_SESSIONS, rollout)
    }

    pub(super) fn of_at_most(max_sessions: usize, rollout: &'r Rollout) -> Self {
        Self { rollout, sessions: HashMap::default(), max_sessions, halvings: 0 }
    }

    /// Records from just before the stretch belong here too: they show which sessions had begun.
    pub fn add(&mut self, record: &Observation<'_>) {
        let is_sampled = |id: &str, halvings| session_hash(id).leading_zeros() >= halvings;
        if is_sampled(record.session_id, self.halvings) {
            self.sessions.entry(record.session_id.into()).or_default().observe(record, &self.rollout.target_module);
        }
        while self.sessions.len() > self.max_sessions {
            self.halvings += 1;
            self.sessions.retain(|id, _| is_sampled(id, self.halvings));
        }
    }

    /// After the records. It counts only for a session with no score of its own.
    pub fn add_model_score(&mut self, session_id: &str, score: f64) {
        self.sessions.get_mut(session_id).into_iter().for_each(|session| session.model_score = Some(score));
    }

    pub fn finish(self, settled: Settled) -> Evidence {
        let (rollout, split) = (self.rollout, self.rollout.split());
        let is_ours = |session: &Session| {
            let is_new = session.first.is_some_and(|(_, commit)| commit > rollout.stretch.after_commit);
            is_new && session.has_step && label(&session.agent) == rollout.agent
        };
        let ours = self.sessions.into_iter().filter(|(_, session)| is_ours(session));
        let mut sessions: Vec<_> = ours.map(|(id, session)| (split.place_of(&id), session)).collect();
        sessions.sort_unstable_by_key(|(_, session)| session.first);
        let under_this_split = first_under_split(&sessions, rollout);

        let is_settled = |session: &Session| {
            session.last_commit <= settled.quiet_since || session.first.is_some_and(|first| first.1 <= settled.begun_by)
        };
        let (mut evidence, mut judged) = (Evidence::default(), Vec::new());
        for (place, session) in sessions[under_this_split..].iter_mut().filter(|(_, session)| is_settled(session)) {
            match *place < split.share {
                true if !session.ran(&rollout.version) => evidence.overall.trial.left_out += 1,
                false if !session.ran(&rollout.base_version) => evidence.overall.control.left_out += 1,
                is_trial => {
                    evidence.model_labelled += u64::from(session.score.is_none() && session.model_score.is_some());
                    judged.push((is_trial, session.measures(), label(&session.capability)));
                }
            }
        }

        let caps: [f64; Measure::ALL.len()] = std::array::from_fn(|index| {
            let values = judged.iter().filter_map(|(_, measures, _)| measures[index]).map(Moments::of);
            let is_capped = Measure::ALL[index].is_expense();
            if is_capped { OUTLIER_CAP * values.fold(Moments::default(), Moments::plus).mean() } else { f64::MAX }
        });
        let mut capabilities: BTreeMap<&str, Arms> = BTreeMap::new();
        for (is_trial, measures, capability) in judged {
            let arms = capabilities.entry(capability).or_default();
            let arm = if is_trial { &mut arms.trial } else { &mut arms.control };
            arm.sessions += 1;
            for ((measure, value), cap) in Measure::ALL.iter().zip(measures).zip(caps) {
                value.into_iter().for_each(|value| arm.observe(*measure, Moments::of(value.min(cap))));
            }
        }
        capabilities.values().for_each(|arms| evidence.overall.add(arms));
        evidence.capabilities = capabilities.into_iter().map(|(name, arms)| (name.to_owned(), arms)).collect();
        evidence.trim();
        evidence
    }
}

/// Sessions that fetched their config just before the split arrive just after it. They would
/// swell the control arm alone, so both arms start after the last that can be told by its version.
fn first_under_split(by_arrival: &[(f64, Session)], rollout: &Rollout) -> usize {
    // No earlier phase reaches the upper half of this one's share.
    let newly_tried = rollout.share / 2.0..rollout.share;
    let first_new =
        by_arrival.iter().position(|(place, session)| newly_tried.contains(place) && session.ran(&rollout.version));
    let before = &by_arrival[..first_new.unwrap_or(0)];
    let is_stale = |(place, session): &(f64, Session)| *place < rollout.share && session.ran(&rollout.base_version);
    before.iter().rposition(is_stale).map_or(0, |last| last + 1)
}
