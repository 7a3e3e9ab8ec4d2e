//! A low score belongs to a session, not to its last tool. Its harm is what no failure explains, beyond the other models' on that work.

use foldhash::HashMap;
use rrsi_config::ReflectorSettings;
use rrsi_model::record::FailureClass;
use rrsi_model::text::{one_line, short_number};
use rrsi_model::time::Time;

use crate::Finding;
use crate::breakdown::{Breakdown, total};
use crate::impact::{TELLING_SESSIONS, extremes};
use crate::population::{Census, Part};
use crate::totals::{Totals, ratio};

/// `share_without_outages` needs this many sessions.
const LEAST_SPARED: f64 = 20.0;

/// The scored sessions of one model on one capability.
#[derive(Default)]
struct Scored<'p> {
    all: Breakdown<'p>,
    low: Breakdown<'p>,
    failure_free: Totals,
    /// Those that met no outage, and the low ones of them.
    spared: f64,
    spared_low: f64,
    last_low: Time,
    lowest: Option<(f64, &'p str)>,
}

impl<'p> Scored<'p> {
    fn add(&mut self, part: &Part<'p>) {
        let scored = || part.groups().filter(|group| group.totals.scored > 0.0);
        self.all.add(part.cohort, &total(scored()));
        self.low.add(part.cohort, &total(scored().filter(|group| group.has_low_score)));
        for group in scored() {
            if group.is_failure_free {
                self.failure_free.add(&group.totals);
            }
            let spared = if group.cell.met_outage { 0.0 } else { group.totals.sessions };
            self.spared += spared;
            if group.has_low_score {
                self.spared_low += spared;
                self.last_low = self.last_low.max(group.sums.last_end);
            }
        }
        let lowest = part.sums.lowest_score().filter(|lowest| self.lowest.is_none_or(|known| *lowest < known));
        self.lowest = lowest.or(self.lowest);
    }
}

pub(crate) fn find(census: &Census<'_>, low_score: f64, settings: &ReflectorSettings) -> Vec<Finding> {
    let mut by_work = HashMap::<_, HashMap<_, Scored<'_>>>::default();
    for part in &census.all {
        let models = by_work.entry((part.cohort.fleet(), &*part.cohort.capability)).or_default();
        models.entry(part.cohort.model.as_deref()).or_default().add(part);
    }
    let mut findings = Vec::new();
    for ((fleet, capability), models) in &by_work {
        let mut failure_free = Totals::default();
        models.values().for_each(|scored| failure_free.add(&scored.failure_free));
        for (model, scored) in models.iter().filter(|(_, scored)| scored.low.all.sessions > 0.0) {
            let [low, all] = [scored.low.all.sessions, scored.all.all.sessions];
            let lowest = scored.lowest.filter(|(score, _)| *score < low_score);
            let with_model = model.map(|model| format!(" with {model}")).unwrap_or_default();
            let the_lowest =
                lowest.map(|(score, _)| format!("; the lowest {}", short_number(score))).unwrap_or_default();
            let mut finding = Finding {
                signature: Some(format!("low scores on {capability}{with_model}")),
                capability: Some((*capability).to_owned()),
                model: model.map(str::to_owned),
                steps: low as i64,
                sessions: low as i64,
                share: low / all,
                share_without_outages: (scored.spared >= LEAST_SPARED).then(|| scored.spared_low / scored.spared),
                last_seen: scored.last_low,
                example: format!("{low} of {all} sessions scored under {}{the_lowest}", short_number(low_score)),
                example_session: lowest.map(|(_, session_id)| session_id.to_owned()).unwrap_or_default(),
                ..Finding::of(*fleet, FailureClass::ScoreLow)
            };
            if finding.is_batch(settings) {
                measure_harm(&mut finding, &scored.failure_free, &failure_free.without(&scored.failure_free));
                finding.comparison = scores_by_model(models);
                finding.locate(&scored.low, &scored.all);
                findings.push(finding);
            }
        }
    }
    findings
}

/// Both are of failure-free sessions: this model's, and those of the others on the same work.
fn measure_harm(finding: &mut Finding, ours: &Totals, others: &Totals) {
    // With no other model to go by, nothing says that these scores could be higher.
    let expected =
        if others.sessions >= TELLING_SESSIONS { ours.sessions * others.failed / others.sessions } else { ours.failed };
    // A dearer model wastes only what its extra failures cost.
    let excess = ours.failed - expected;
    finding.set_harm(ours, others, excess, excess * ratio(ours.nanos, ours.priced).unwrap_or(0.0));
}

fn scores_by_model(models: &HashMap<Option<&str>, Scored<'_>>) -> Option<String> {
    let telling = models.iter().filter(|(_, scored)| scored.all.all.scored >= TELLING_SESSIONS);
    let scores = telling.filter_map(|(model, scored)| Some((scored.all.all.mean_score()?, one_line((*model)?, 80))));
    let [(highest, best), (lowest, worst)] = extremes(scores.collect())?;
    Some(format!("on the same work, models score from {lowest:.2} with {worst} to {highest:.2} with {best}"))
}
