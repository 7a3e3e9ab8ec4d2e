//! The guardrails of a sample with their margins, and the search for harm: overall, and in each tenant and capability.

use std::fmt;

use rrsi_config::RolloutSettings;
use rrsi_model::pane::arms::Segment;
use rrsi_model::text::one_line;
use serde::{Deserialize, Serialize};

use super::compare::{Estimate, TUNED_FOR_SESSIONS};
use super::sample::Sample;
use super::{Comparison, Measure};

/// A margin is a share of the control arm's mean, and of at least this: 2% of nothing cannot be proven.
pub(super) const LOWEST_QUALITY: f64 = 0.1;
/// A tenant has few sessions, and harm to it is worth finding only if it is large.
const SEGMENT_TUNED_FOR_SESSIONS: f64 = 300.0;
/// A segment is in doubt if it has lost half its quality and at least this much,
const DOUBTFUL_FALL: f64 = 0.15;
/// or is at least this many standard errors down, and by this many margins.
const DOUBTFUL_ERRORS: f64 = 2.5;
const DOUBTFUL_MARGINS: f64 = 5.0;

/// Failed calls stand in for harm that a score measures directly. So a gain in score widens their margin, by at most this share of it.
const MOST_SCORE_CREDIT: f64 = 0.5;

/// Which gain in quality is taken to pay for more cost, time or failed calls.
pub(super) type Credit = fn(&Comparison) -> f64;

/// How a set of guardrails is tested.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub alpha: f64,
    pub tuned_for: f64,
    pub min_sessions: u32,
    pub credit: Credit,
}

impl Test {
    /// A promotion needs every guardrail to pass, so each may have the whole `alpha` (arXiv:2402.11609).
    pub fn for_promotion(settings: &RolloutSettings) -> Self {
        let alpha = settings.alpha.0;
        let min_sessions = settings.min_sessions.get();
        Self { alpha, tuned_for: TUNED_FOR_SESSIONS, min_sessions, credit: Comparison::least_gain }
    }

    /// Any guardrail can roll back, so they share `alpha`: half of it overall, and half among the segments. Cost is
    /// proven long before quality is, so it is harm only once no gain that is still possible would pay for it.
    fn for_harm(guardrails: usize, settings: &RolloutSettings) -> Self {
        let alpha = settings.alpha.0 / guardrails as f64 / 2.0;
        Self { alpha, credit: Comparison::most_gain, ..Self::for_promotion(settings) }
    }

    pub fn compare(self, measure: Measure, all: &Sample, reached: Option<&Sample>) -> Option<Comparison> {
        let estimate = Estimate::of(measure, all, reached).filter(|estimate| estimate.has(self.min_sessions))?;
        let better = all.metric(measure).map(|metric| metric.better);
        Some(Comparison { better, ..estimate.compared(measure, self.alpha, self.tuned_for) })
    }

    /// Those that have enough sessions.
    pub fn guardrails(self, all: &Sample, reached: Option<&Sample>, settings: &RolloutSettings) -> Vec<Comparison> {
        let mut guardrails = Vec::from_iter(all.guardrails().filter_map(|measure| self.compare(measure, all, reached)));
        let gain_in = |measures: &[Measure]| {
            guardrails
                .iter()
                .filter(|guardrail| measures.contains(&guardrail.measure))
                .map(self.credit)
                .fold(0.0, f64::max)
        };
        let gain = gain_in(&Measure::QUALITIES);
        let score_gain = gain_in(&[Measure::Score]);
        let growth = settings.max_growth.0 + settings.growth_per_point.0 * 100.0 * gain;
        for guardrail in &mut guardrails {
            let fall = settings.max_fall.0 * guardrail.control_mean.max(LOWEST_QUALITY);
            guardrail.margin = Some(match guardrail.measure {
                Measure::Score => fall,
                Measure::FailureFree => fall + score_gain.min(MOST_SCORE_CREDIT * fall),
                Measure::Violations => settings.max_violation_rise.0,
                Measure::Own(_) => {
                    let share = all.metric(guardrail.measure).and_then(|metric| metric.margin);
                    share.unwrap_or_default() * guardrail.control_mean.abs()
                }
                _ => growth * guardrail.control_mean,
            });
        }
        guardrails
    }
}

/// A guardrail that is, or looks, worse for some sessions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harm {
    pub segment: Segment,
    pub comparison: Comparison,
}

/// As it follows "proven worse".
impl fmt::Display for Harm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.segment {
            Segment::Tenant(tenant) => write!(formatter, " for tenant {}", one_line(tenant, 80))?,
            Segment::Capability(capability) => write!(formatter, " for {}", one_line(capability, 80))?,
            Segment::All | Segment::Reached => {}
        }
        write!(formatter, ": {}", self.comparison)
    }
}

fn proven_harm(segment: &Segment, sample: &Sample, test: Test, settings: &RolloutSettings) -> Option<Harm> {
    let comparison = test.guardrails(sample, None, settings).into_iter().find(Comparison::is_proven_harm)?;
    Some(Harm { segment: segment.clone(), comparison })
}

/// The first guardrail that is proven worse, and whose estimate is past its margin.
pub(super) fn find_harm(all: &Sample, segments: &[(&Segment, Sample)], settings: &RolloutSettings) -> Option<Harm> {
    let overall = Test::for_harm(all.guardrails().count(), settings);
    let total = all.total();
    if total.control.sessions().min(total.trial.sessions()) < overall.min_sessions.into() {
        return None;
    }
    let of_segment = Test {
        alpha: overall.alpha / segments.len() as f64,
        tuned_for: SEGMENT_TUNED_FOR_SESSIONS,
        min_sessions: settings.min_capability_sessions.get(),
        ..overall
    };
    proven_harm(&Segment::All, all, overall, settings)
        .or_else(|| segments.iter().find_map(|(segment, sample)| proven_harm(segment, sample, of_segment, settings)))
}

/// A gain elsewhere is proven long before harm to a small tenant is. So a quality that merely looks much worse
/// holds a promotion, until more sessions prove the harm or dispel it.
pub(super) fn find_doubt(segment: &Segment, sample: &Sample, among: usize, settings: &RolloutSettings) -> Option<Harm> {
    // A little over the largest that chance gives among this many segments, with two qualities each.
    let errors = (2.0 * (4.0 * among as f64).ln()).sqrt().max(DOUBTFUL_ERRORS);
    let test = Test { min_sessions: 1, tuned_for: SEGMENT_TUNED_FOR_SESSIONS, ..Test::for_promotion(settings) };
    let is_doubtful = |quality: &Comparison| {
        let margins = if *segment == Segment::All { 1.0 } else { DOUBTFUL_MARGINS };
        let margin = margins * settings.max_fall.0 * quality.control_mean.max(LOWEST_QUALITY);
        -quality.gain()
            > margin.max((quality.control_mean / 2.0).max(DOUBTFUL_FALL).min(errors * quality.standard_error))
    };
    let comparison =
        Measure::QUALITIES.into_iter().filter_map(|measure| test.compare(measure, sample, None)).find(is_doubtful)?;
    Some(Harm { segment: segment.clone(), comparison })
}
