//! Sessions, summed by their labels and the hour of their last step: all of them, and again for each thing that went wrong in them.
//!
//! A session that changes is taken back and added again. The sums are kept apart by the facts of an outcome, so
//! that the [`Standards`] of the moment can be applied when they are read.

use rrsi_model::Label;
use rrsi_model::pane::{Additive, Pane, PaneSums, Sparse};
use rrsi_model::record::LabelField;
use rrsi_model::session::{Attempts, Ending, FailureId, Session, SessionOutcome, Standards};
use rrsi_model::time::{HOUR, Time};
use serde::{Deserialize, Serialize};

use crate::totals::{SCORE_UNITS, Totals};

/// Scores are kept apart by the hundredth.
const UNITS_PER_BAND: i64 = 10_000;
/// Leaves room to sum the squares of more sessions than any fleet has.
const MAX_COST_NANOS: i64 = 1 << 48;
const KEPT_EXAMPLES: usize = 8;

pub type CohortPane = Pane<CohortKey, CohortSums>;

/// All types here are stored by the order of their fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CohortKey {
    pub(crate) subject: Subject,
    pub(crate) cohort: Cohort,
}

/// Which of a cohort's sessions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Subject {
    All,
    Failure(FailureId),
    /// Their longest loop is of this tool.
    Loop(Label),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Cohort {
    pub agent: Label,
    /// All of production is one, and has none.
    pub environment: Option<Label>,
    pub capability: Label,
    pub model: Option<Label>,
    pub tenant: Option<Label>,
    pub release: Option<Label>,
    pub config_version: Option<Label>,
    blank_tools: Label,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Cell {
    score_band: Option<i16>,
    /// Whether the signals are positive, where they decide.
    is_liked: Option<bool>,
    has_unrecovered: bool,
    looped: bool,
    ending: Ending,
    /// Only of [`Subject::All`].
    pub met_outage: bool,
    /// Only of [`Subject::Failure`], as is the next: the most tool calls in a row that failed so.
    pub streak: u16,
    /// One of a session's signatures stands for its whole family, so that a sum over signatures counts it once.
    pub stands_for_family: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sums {
    pub sessions: i64,
    score: i64,
    priced: i64,
    nanos: i128,
    nanos_squared: i128,
    /// Of the longest loops.
    pub repeats: i64,
    /// The latest of any session that has been here. It is never taken back.
    pub last_end: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Example {
    /// The score, or the repeats of the loop negated, so that the worst comes first.
    rank: i64,
    session_id: Label,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CohortSums {
    cells: Sparse<Cell, Sums>,
    /// The worst that have ever been here, and how often each now is. One that was taken back keeps its place,
    /// or the result would depend on the order of summing.
    examples: Vec<(Example, i64)>,
}

/// The sessions of one cell, judged.
pub(crate) struct Group {
    pub cell: Cell,
    pub sums: Sums,
    pub totals: Totals,
    pub has_low_score: bool,
    pub is_failure_free: bool,
}

impl Additive for Sums {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.sessions += other.sessions;
        self.score += other.score;
        self.priced += other.priced;
        self.nanos += other.nanos;
        self.nanos_squared += other.nanos_squared;
        self.repeats += other.repeats;
        self.last_end = self.last_end.max(other.last_end);
    }

    fn negate(&mut self) {
        for count in [&mut self.sessions, &mut self.score, &mut self.priced, &mut self.repeats] {
            count.negate();
        }
        self.nanos = -self.nanos;
        self.nanos_squared = -self.nanos_squared;
    }
}

impl Additive for CohortSums {
    fn add(&mut self, other: &Self) {
        self.cells.add(&other.cells);
        other.examples.iter().for_each(|(example, count)| self.add_example(example, *count));
    }

    fn negate(&mut self) {
        self.cells.negate();
        self.examples.iter_mut().for_each(|(_, count)| count.negate());
    }
}

impl CohortSums {
    fn add_example(&mut self, example: &Example, count: i64) {
        match self.examples.binary_search_by(|(known, _)| known.cmp(example)) {
            Ok(place) => self.examples[place].1 += count,
            Err(KEPT_EXAMPLES..) => {}
            Err(place) => {
                self.examples.truncate(KEPT_EXAMPLES - 1);
                self.examples.insert(place, (example.clone(), count));
            }
        }
    }

    fn worst(&self) -> Option<&Example> {
        self.examples.iter().find(|(_, count)| *count > 0).map(|(example, _)| example)
    }

    /// Of [`Subject::All`]: a score and its session.
    pub(crate) fn lowest_score(&self) -> Option<(f64, &str)> {
        self.worst().map(|example| (example.rank as f64 / SCORE_UNITS, example.session_id.as_str()))
    }

    /// Of [`Subject::Loop`]: the repeats and their session.
    pub(crate) fn longest_loop(&self) -> Option<(i64, &str)> {
        self.worst().map(|example| (-example.rank, example.session_id.as_str()))
    }

    pub(crate) fn groups(&self, cohort: &Cohort, standards: Standards<'_>) -> impl Iterator<Item = Group> {
        // Retention may have removed what a late record then took back.
        self.cells.entries().iter().filter(|(_, sums)| sums.sessions > 0).map(move |&(cell, sums)| {
            let [sessions, priced] = [sums.sessions, sums.priced].map(|count| count as f64);
            let outcome = SessionOutcome {
                agent: &cohort.agent,
                score: cell.score_band.map(|_| sums.score as f64 / sessions / SCORE_UNITS),
                signals: cell.is_liked.map(i64::from),
                unrecovered: cell.has_unrecovered.into(),
                looped: cell.looped,
                ending: cell.ending,
                blank_tools: &cohort.blank_tools,
            };
            // A blank output at the end is left out here, since whether that does harm is what is being measured.
            let ending = if cell.ending == Ending::Blank { Ending::Clean } else { cell.ending };
            let has_failed = !SessionOutcome { ending, ..outcome }.succeeded(standards);
            let is_failure_free = outcome.is_failure_free(standards);
            let totals = Totals {
                sessions,
                succeeded: sessions * f64::from(outcome.succeeded(standards)),
                failed: sessions * f64::from(has_failed),
                failure_free: sessions * f64::from(is_failure_free),
                scored: sessions * f64::from(outcome.score.is_some()),
                score: sums.score as f64,
                priced,
                priced_successes: priced * f64::from(!has_failed),
                nanos: sums.nanos as f64,
                nanos_squared: sums.nanos_squared as f64,
            };
            let has_low_score = outcome.score.is_some_and(|score| score < standards.low_score);
            Group { cell, sums, totals, has_low_score, is_failure_free }
        })
    }
}

impl Cohort {
    fn of(session: &Session, attempts: &Attempts) -> Self {
        let label = |field| session.label(field).map(Label::from);
        Self {
            agent: session.agent().into(),
            environment: label(LabelField::Environment).filter(|_| session.state.non_production),
            capability: session.capability().into(),
            model: label(LabelField::Model),
            tenant: label(LabelField::Tenant),
            release: label(LabelField::Release),
            config_version: label(LabelField::ConfigVersion),
            blank_tools: attempts.blank_tools.as_str().into(),
        }
    }
}

/// `count` is 1, or -1 to take the session back. One with no step yet is in no pane.
pub(crate) fn add_session(id: &Label, session: &Session, count: i64, panes: &mut PaneSums<CohortKey, CohortSums>) {
    let Some(ended_at) = session.ended_at else { return };
    let state = &session.state;
    let attempts = if state.trail.is_uneventful() { Attempts::default() } else { state.trail.attempts(None) };
    let score = session.score.map(|score| (score.value * SCORE_UNITS).round() as i64);
    let nanos = state.cost_nanos.filter(|_| state.unpriced_steps == 0).map(|nanos| nanos.clamp(0, MAX_COST_NANOS));
    let cohort = Cohort::of(session, &attempts);
    let cell = Cell {
        score_band: score.map(|score| score.div_euclid(UNITS_PER_BAND) as i16),
        is_liked: state.signals.filter(|_| score.is_none()).map(|signals| signals > 0),
        has_unrecovered: attempts.unrecovered > 0,
        looped: attempts.longest_loop.is_some(),
        ending: attempts.ending,
        met_outage: false,
        streak: 0,
        stands_for_family: false,
    };
    let sums = Sums {
        sessions: count,
        score: count * score.unwrap_or(0),
        priced: count * i64::from(nanos.is_some()),
        nanos: (count * nanos.unwrap_or(0)).into(),
        nanos_squared: i128::from(count) * i128::from(nanos.unwrap_or(0)).pow(2),
        ..Sums::default()
    };
    let mut add = |subject, cell, sums, rank: Option<i64>| {
        let pane = panes.at(CohortKey { subject, cohort: cohort.clone() }, ended_at.floor(HOUR));
        pane.cells.add_entry(cell, sums);
        if let Some(rank) = rank {
            pane.add_example(&Example { rank, session_id: id.clone() }, count);
        }
    };

    let last_end = if score.is_some() { ended_at } else { Time::default() };
    add(Subject::All, Cell { met_outage: state.met_outage, ..cell }, Sums { last_end, ..sums }, score);
    if let Some(longest) = &attempts.longest_loop {
        let sums = Sums { repeats: count * longest.repeats, last_end: ended_at, ..sums };
        add(Subject::Loop(longest.tool.clone()), cell, sums, Some(-longest.repeats));
    }
    let failures = state.trail.failures();
    for failure in failures {
        let streak = attempts.streaks.iter().find(|(kind, _)| kind == failure).map_or(1, |(_, calls)| *calls);
        let stands_for_family = failures.iter().all(|other| other.family() != failure.family() || other >= failure);
        add(Subject::Failure(*failure), Cell { streak, stands_for_family, ..cell }, sums, None);
    }
}
