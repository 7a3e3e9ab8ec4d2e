//! The sessions of a range of time, in brief. Findings are measured against them.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rrsi_model::Label;
use rrsi_model::dictionary::{ABSENT, Dictionary, LabelNumber};
use rrsi_model::record::{DEFAULT_LABEL, LabelField};
use rrsi_model::session::{Ending, LABELS, SessionOutcome, Standards, session_hash};
use rrsi_model::time::Time;

/// One stored summary.
#[derive(Clone, Copy)]
pub struct SessionRow<'a> {
    pub id: &'a str,
    pub commit: i64,
    /// In the order of [`LABELS`].
    pub labels: [Option<&'a str>; LABELS.len()],
    pub non_production: bool,
    pub ended_at: Time,
    pub outcome: SessionOutcome<'a>,
    /// `None` unless all of it is priced.
    pub cost_nanos: Option<i64>,
    /// The tool and the repeats of its longest loop.
    pub longest_loop: Option<(&'a str, i64)>,
}

pub(super) struct Member {
    /// Kept only if it may become an example.
    pub id: Label,
    commit: i64,
    labels: [LabelNumber; LABELS.len()],
    non_production: bool,
    pub ended_at: Time,
    pub score: Option<f64>,
    pub succeeded: bool,
    /// A blank output at the end is left out here, since whether that does harm is what is being measured.
    pub has_failed: bool,
    pub is_failure_free: bool,
    pub cost_usd: Option<f64>,
    pub longest_loop: Option<(LabelNumber, i64)>,
}

/// An agent, and an environment unless that is production. Sessions are compared only within one.
pub(super) type Fleet = (LabelNumber, LabelNumber);

impl Member {
    #[inline]
    pub fn label(&self, field: LabelField) -> LabelNumber {
        LABELS.iter().position(|known| *known == field).map_or(ABSENT, |place| self.labels[place])
    }

    pub fn fleet(&self) -> Fleet {
        (self.label(LabelField::Agent), if self.non_production { self.label(LabelField::Environment) } else { ABSENT })
    }
}

#[derive(Default)]
pub struct Population {
    pub(super) labels: Dictionary,
    places: HashMap<u64, u32>,
    pub(super) members: Vec<Member>,
}

impl Population {
    /// Of a session's summaries, only the last counts.
    pub fn add(&mut self, row: &SessionRow<'_>, standards: Standards<'_>) {
        let outcome = row.outcome;
        let ending = if outcome.ending == Ending::Blank { Ending::Clean } else { outcome.ending };
        let may_be_example = outcome.looped || outcome.score.is_some_and(|score| score < standards.low_score);
        let number = |place: usize| {
            let has_default = matches!(LABELS[place], LabelField::Agent | LabelField::Capability);
            self.labels.number(row.labels[place].or(has_default.then_some(DEFAULT_LABEL)))
        };
        let member = Member {
            id: if may_be_example { row.id.into() } else { Label::default() },
            commit: row.commit,
            labels: std::array::from_fn(number),
            non_production: row.non_production,
            ended_at: row.ended_at,
            score: outcome.score,
            succeeded: outcome.succeeded(standards),
            has_failed: !SessionOutcome { ending, ..outcome }.succeeded(standards),
            is_failure_free: outcome.is_failure_free(standards),
            cost_usd: row.cost_nanos.map(|nanos| nanos as f64 / 1e9),
            longest_loop: row.longest_loop.map(|(tool, repeats)| (self.labels.number(Some(tool)), repeats)),
        };
        match self.places.entry(session_hash(row.id)) {
            Entry::Occupied(place) if self.members[*place.get() as usize].commit > row.commit => {}
            Entry::Occupied(place) => self.members[*place.get() as usize] = member,
            Entry::Vacant(place) => {
                place.insert(self.members.len() as u32);
                self.members.push(member);
            }
        }
    }

    pub(super) fn member(&self, hash: u64) -> Option<&Member> {
        self.places.get(&hash).map(|place| &self.members[*place as usize])
    }

    pub(super) fn hashes(&self) -> impl Iterator<Item = (u64, &Member)> {
        self.places.iter().map(|(hash, place)| (*hash, &self.members[*place as usize]))
    }

    pub(super) fn name(&self, number: LabelNumber) -> Option<String> {
        self.labels.label(number).map(str::to_owned)
    }
}

/// What some sessions add up to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub sessions: f64,
    pub succeeded: f64,
    pub failed: f64,
    pub failure_free: f64,
    pub scored: f64,
    pub score: f64,
    /// These four are of the priced sessions.
    pub priced: f64,
    pub priced_successes: f64,
    pub usd: f64,
    pub usd_squared: f64,
}

impl Totals {
    pub fn add(&mut self, member: &Member) {
        self.sessions += 1.0;
        self.succeeded += f64::from(member.succeeded);
        self.failed += f64::from(member.has_failed);
        self.failure_free += f64::from(member.is_failure_free);
        if let Some(score) = member.score {
            self.scored += 1.0;
            self.score += score;
        }
        if let Some(usd) = member.cost_usd {
            self.priced += 1.0;
            self.priced_successes += f64::from(!member.has_failed);
            self.usd += usd;
            self.usd_squared += usd * usd;
        }
    }

    pub fn without(&self, part: &Self) -> Self {
        Self {
            sessions: self.sessions - part.sessions,
            succeeded: self.succeeded - part.succeeded,
            failed: self.failed - part.failed,
            failure_free: self.failure_free - part.failure_free,
            scored: self.scored - part.scored,
            score: self.score - part.score,
            priced: self.priced - part.priced,
            priced_successes: self.priced_successes - part.priced_successes,
            usd: self.usd - part.usd,
            usd_squared: self.usd_squared - part.usd_squared,
        }
    }

    pub fn mean_score(&self) -> Option<f64> {
        ratio(self.score, self.scored)
    }

    pub fn usd_per_success(&self) -> Option<f64> {
        ratio(self.usd, self.priced_successes)
    }
}

pub(super) fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// The labels in which a finding may be concentrated.
pub(super) const DIMENSIONS: [LabelField; 4] =
    [LabelField::Tenant, LabelField::Release, LabelField::Model, LabelField::ConfigVersion];

/// Some sessions, split in every way that findings need.
#[derive(Default)]
pub(super) struct Breakdown {
    pub all: Totals,
    /// By capability and model: sessions that did the same work in the same way.
    pub alike: HashMap<(LabelNumber, LabelNumber), Totals>,
    /// The sessions with each value of each of the [`DIMENSIONS`].
    pub by_label: [HashMap<LabelNumber, f64>; DIMENSIONS.len()],
}

impl Breakdown {
    pub fn add(&mut self, member: &Member) {
        self.all.add(member);
        self.alike
            .entry((member.label(LabelField::Capability), member.label(LabelField::Model)))
            .or_default()
            .add(member);
        for (counts, field) in self.by_label.iter_mut().zip(DIMENSIONS) {
            if member.label(field) != ABSENT {
                *counts.entry(member.label(field)).or_default() += 1.0;
            }
        }
    }
}
