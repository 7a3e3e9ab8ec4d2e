//! Gathers the panes of a range of time, and concludes from them. Its cost follows their keys, not the steps behind them.

use foldhash::HashMap;
use rrsi_config::ReflectorSettings;
use rrsi_model::pane::Additive;
use rrsi_model::record::FailureClass;
use rrsi_model::session::Standards;
use rrsi_model::time::Time;

use crate::failed_calls::{self, Callee};
use crate::failure_panes::{FailureKey, FailurePane, Failures, SURGE_PERIOD};
use crate::population::Population;
use crate::{Finding, loops, low_scores};

pub struct Search {
    pub population: Population,
    since: Time,
    failures: HashMap<FailureKey, Failures>,
    /// The start and the steps of each pane that may be part of a surge.
    newest: HashMap<FailureKey, Vec<(Time, i64)>>,
}

impl Search {
    pub fn new(since: Time) -> Self {
        Self { population: Population::default(), since, failures: HashMap::default(), newest: HashMap::default() }
    }

    pub fn add_failures(&mut self, pane: FailurePane, now: Time) {
        if pane.start >= SURGE_PERIOD.range(now).since {
            self.newest.entry(pane.key.clone()).or_default().push((pane.start, pane.value.steps));
        }
        self.failures.entry(pane.key).or_default().add(&pane.value);
    }

    /// More panes may be added afterwards, as long as `now` does not go back.
    pub fn conclude(
        &mut self,
        callees: &[Callee],
        now: Time,
        settings: &ReflectorSettings,
        standards: Standards<'_>,
    ) -> Vec<Finding> {
        let surge_since = SURGE_PERIOD.range(now).since;
        self.newest.retain(|_, panes| {
            panes.retain(|(start, _)| *start >= surge_since);
            !panes.is_empty()
        });
        let in_surge_period = |key| self.newest.get(key).into_iter().flatten().map(|(_, steps)| steps).sum();
        let failures = self.failures.iter().map(|(key, failures)| (key, failures, in_surge_period(key)));
        let census = self.population.census(standards);
        let is_routine = |finding: &Finding| {
            let is_harmless_blank = finding.failure_class == FailureClass::EmptyOutput && finding.harm == 0.0;
            is_harmless_blank
                && finding.tool.as_ref().is_some_and(|tool| standards.routine_blanks.has(&finding.agent, tool))
        };
        let mut findings = failed_calls::find(failures, callees, &census, settings);
        findings.retain(|finding| !is_routine(finding));
        findings.extend(loops::find(&census));
        findings.extend(low_scores::find(&census, standards.low_score, settings));
        findings.iter_mut().for_each(|finding| finding.since = self.since);
        findings
    }
}
