//! Which kinds of failed call are findings: those that make a batch, a surge or a streak.

use foldhash::HashMap;
use rrsi_config::ReflectorSettings;
use rrsi_model::record::FailureClass;
use rrsi_model::session::{FailureId, FailureKind};
use rrsi_model::text::short_number;
use serde::Deserialize;

use crate::breakdown::{Breakdown, total};
use crate::cohort_panes::Group;
use crate::failure_panes::{Example, FailureKey, Failures};
use crate::population::Census;
use crate::totals::commonest;
use crate::{Finding, MANY_ERRORS};

/// A surge has the failures of this many batches.
const BATCHES_PER_SURGE: i64 = 20;

/// A tool or a model, and how often it was called.
#[derive(Deserialize)]
pub struct Callee {
    pub agent: String,
    pub non_production: bool,
    pub tool: Option<String>,
    pub model: Option<String>,
    pub calls: i64,
    pub calls_in_surge_period: i64,
}

/// One kind, or all the rare kinds of one family.
#[derive(Default)]
struct Suspect<'a> {
    ids: Vec<FailureId>,
    steps: i64,
    steps_in_surge_period: i64,
    transient: i64,
    newest: Option<&'a Example>,
    /// `Some(None)` once they differ.
    environment: Option<Option<&'a str>>,
}

impl Suspect<'_> {
    fn absorb(&mut self, other: Self) {
        self.ids.extend(other.ids);
        self.steps += other.steps;
        self.steps_in_surge_period += other.steps_in_surge_period;
        self.transient += other.transient;
        if other.newest > self.newest {
            self.newest = other.newest;
        }
        let is_same = self.environment.is_none() || self.environment == other.environment;
        self.environment = if is_same { other.environment } else { Some(None) };
    }
}

/// Its agent, whether it is outside production, and its tool and model.
type CalleeName<'a> = (&'a str, bool, Option<&'a str>, Option<&'a str>);

struct Inquiry<'a> {
    census: &'a Census<'a>,
    settings: &'a ReflectorSettings,
    callees: HashMap<CalleeName<'a>, &'a Callee>,
}

/// `failures` each come with how many of them are in the surge period.
pub(crate) fn find<'a>(
    failures: impl Iterator<Item = (&'a FailureKey, &'a Failures, i64)>,
    callees: &'a [Callee],
    census: &'a Census<'a>,
    settings: &'a ReflectorSettings,
) -> Vec<Finding> {
    let named = |callee: &'a Callee| {
        ((&*callee.agent, callee.non_production, callee.tool.as_deref(), callee.model.as_deref()), callee)
    };
    let inquiry = Inquiry { census, settings, callees: callees.iter().map(named).collect() };
    let mut kinds = HashMap::<_, Suspect<'_>>::default();
    for (key, Failures { steps, transient, newest }, steps_in_surge_period) in failures {
        let suspect =
            kinds.entry(key.kind()).or_insert_with_key(|kind| Suspect { ids: vec![kind.id()], ..Suspect::default() });
        suspect.absorb(Suspect {
            ids: Vec::new(),
            steps: *steps,
            steps_in_surge_period,
            transient: *transient,
            newest: newest.as_ref(),
            environment: Some(key.environment.as_deref()),
        });
    }

    let mut findings = Vec::new();
    let mut rare = HashMap::<_, Suspect<'_>>::default();
    for (kind, suspect) in kinds {
        let finding = inquiry.examine(kind, &suspect);
        if finding.as_ref().is_none_or(|finding| !finding.is_batch(settings)) {
            rare.entry(FailureKind { signature: Some(MANY_ERRORS), ..kind }).or_default().absorb(suspect);
        }
        findings.extend(finding);
    }
    rare.retain(|_, family| family.ids.len() >= settings.batch_steps.max(2) as usize);
    let families = rare.iter().filter_map(|(kind, family)| inquiry.examine(*kind, family));
    findings.extend(families.filter(|finding| finding.is_batch(settings)));
    findings
}

impl Inquiry<'_> {
    fn examine(&self, kind: FailureKind<'_>, suspect: &Suspect<'_>) -> Option<Finding> {
        let Suspect { steps, transient, newest, .. } = *suspect;
        let streak_steps = self.settings.streak_steps.get();
        if steps < streak_steps.min(self.settings.batch_steps).into() {
            return None;
        }
        let fleet = (kind.agent, kind.environment);
        let callee = self.callees.get(&(kind.agent, kind.environment.is_some(), kind.tool, kind.model));
        let calls = match kind.tool.or(kind.model) {
            Some(_) => callee?.calls as f64,
            // An agent's own failures are a share of its sessions.
            None => self.census.fleets.get(&fleet)?.all.sessions,
        };
        let is_counted = |group: &Group| suspect.ids.len() == 1 || group.cell.stands_for_family;
        let parts = || suspect.ids.iter().filter_map(|id| self.census.failures.get(id)).flatten();
        let met = Vec::from_iter(parts().map(|part| (part.cohort, total(part.groups().filter(is_counted)))));
        // A long session may have met it before the range began.
        let sessions = (met.iter().map(|(_, totals)| totals.sessions).sum::<f64>() as i64).clamp(1, steps.max(1));
        let example = newest?;
        let mut finding = Finding {
            tool: kind.tool.map(str::to_owned),
            model: kind.model.map(str::to_owned),
            signature: kind.signature.map(str::to_owned),
            environment: suspect.environment.flatten().map(str::to_owned),
            error_kind: example.error_kind,
            steps,
            sessions,
            share: (steps as f64 / calls).min(1.0),
            transient: 2 * transient > steps,
            last_seen: example.ts,
            example: describe(example, kind.class, suspect.ids.len()),
            example_session: example.session_id.to_string(),
            ..Finding::of(fleet, kind.class)
        };
        let is_surge = sessions >= self.settings.batch_sessions.into()
            && callee.is_some_and(|callee| self.is_surge(suspect.steps_in_surge_period, callee));
        let is_streak = || {
            let mut groups = parts().flat_map(|part| part.groups());
            kind.tool.is_some()
                && steps >= streak_steps.into()
                && groups.any(|group| u32::from(group.cell.streak) >= streak_steps)
        };
        if !(finding.is_batch(self.settings) || is_surge || is_streak()) {
            return None;
        }

        // A sub-agent's failures are measured among the sessions of the agent that most often calls it.
        let caller = commonest(met.iter().map(|(cohort, totals)| (cohort.fleet(), totals.sessions)));
        if let Some((fleet, all)) = caller.and_then(|(fleet, _)| self.census.fleets.get_key_value(&fleet)) {
            let mut with = Breakdown::default();
            met.iter()
                .filter(|(cohort, _)| cohort.fleet() == *fleet)
                .for_each(|(cohort, totals)| with.add(cohort, totals));
            finding.measure(&with, all);
        }
        Some(finding)
    }

    /// On a busy tool, a new fault would take long to reach its share of a whole day.
    fn is_surge(&self, steps: i64, callee: &Callee) -> bool {
        steps >= BATCHES_PER_SURGE * i64::from(self.settings.batch_steps.max(1))
            && steps as f64 >= self.settings.batch_share.0 * callee.calls_in_surge_period as f64
    }
}

fn describe(example: &Example, class: FailureClass, signatures: usize) -> String {
    let text = example.error_line.clone().unwrap_or_else(|| match class {
        FailureClass::EmptyOutput => "the output was blank".into(),
        FailureClass::Truncated => "the answer was cut at its token limit".into(),
        FailureClass::Timeout => {
            format!("a call took {} ms", example.duration_ms.map(short_number).unwrap_or_default())
        }
        _ => "the call failed with no output".into(),
    });
    if signatures > 1 { format!("{signatures} different errors, such as: {text}") } else { text }
}
