//! Groups failed calls, loops and low scores into kinds, and measures each against its agent's other sessions.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rrsi_config::ReflectorSettings;
use rrsi_model::Label;
use rrsi_model::dictionary::{ABSENT, LabelNumber};
use rrsi_model::record::{ErrorKind, FailureClass, LabelField};
use rrsi_model::session::{Standards, session_hash};
use rrsi_model::text::{one_line, short_number};
use rrsi_model::time::Time;
use serde::Deserialize;

use crate::impact::{TELLING_SESSIONS, extremes};
use crate::population::{Breakdown, Fleet, Member, Population, Totals, ratio};
use crate::{Finding, MANY_ERRORS};

/// `share_without_outages` needs this many sessions.
const LEAST_SPARED: usize = 20;

#[derive(Clone, Copy)]
pub struct FailedCall<'a> {
    pub session_id: &'a str,
    pub agent: &'a str,
    pub environment: Option<&'a str>,
    pub non_production: bool,
    pub tool: Option<&'a str>,
    /// Only of a model call.
    pub model: Option<&'a str>,
    pub class: FailureClass,
    pub error_kind: Option<ErrorKind>,
    pub signature: Option<&'a str>,
    pub error_line: Option<&'a str>,
    pub ts: Time,
    pub duration_ms: Option<f64>,
}

/// A tool or a model, and how often it was called.
#[derive(Deserialize)]
pub struct Callee {
    pub agent: String,
    pub non_production: bool,
    pub tool: Option<String>,
    pub model: Option<String>,
    pub calls: i64,
}

/// A finding if it is a batch. If not, it is one only if those failures in one session came in a row.
pub struct Suspect {
    pub finding: Finding,
    pub is_batch: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    fleet: Fleet,
    tool: LabelNumber,
    model: LabelNumber,
    class: FailureClass,
    signature: LabelNumber,
}

#[derive(Clone, Default, PartialEq, PartialOrd)]
struct Example {
    ts: Time,
    session_id: Label,
    error_line: Option<String>,
    duration_ms: Option<f64>,
    error_kind: Option<ErrorKind>,
}

#[derive(Default)]
struct Failures {
    /// The hash of the session of each.
    sessions: Vec<u64>,
    transient: usize,
    signatures: usize,
    /// `Some(ABSENT)` once they differ.
    environment: Option<LabelNumber>,
    /// The newest.
    example: Example,
}

impl Failures {
    fn note_environment(&mut self, environment: LabelNumber) {
        self.environment =
            Some(if self.environment.is_none_or(|known| known == environment) { environment } else { ABSENT });
    }

    fn absorb(&mut self, mut other: Self) {
        self.sessions.append(&mut other.sessions);
        self.transient += other.transient;
        self.signatures += 1;
        self.note_environment(other.environment.unwrap_or(ABSENT));
        if other.example > self.example {
            self.example = other.example;
        }
    }
}

pub struct Search<'s> {
    pub population: Population,
    since: Time,
    settings: &'s ReflectorSettings,
    standards: Standards<'s>,
    failures: HashMap<Kind, Failures>,
    /// The sessions that met a timeout or a transient error. A model can cause other errors, as by a wrong argument, but not these.
    troubled: HashSet<u64>,
}

impl<'s> Search<'s> {
    pub fn new(since: Time, settings: &'s ReflectorSettings, standards: Standards<'s>) -> Self {
        Self {
            population: Population::default(),
            since,
            settings,
            standards,
            failures: HashMap::default(),
            troubled: HashSet::default(),
        }
    }

    pub fn since(&self) -> Time {
        self.since
    }

    pub fn add(&mut self, call: &FailedCall<'_>) {
        let labels = &mut self.population.labels;
        let environment = labels.number(call.environment);
        let kind = Kind {
            fleet: (labels.number(Some(call.agent)), if call.non_production { environment } else { ABSENT }),
            tool: labels.number(call.tool),
            model: labels.number(call.model),
            class: call.class,
            signature: labels.number(call.signature),
        };
        let is_transient = match call.error_kind.filter(|kind| *kind != ErrorKind::Other) {
            Some(kind) => kind.is_transient(),
            None => call.error_line.is_some_and(|line| self.settings.transient_pattern.0.is_match(line)),
        };
        let session = session_hash(call.session_id);
        let failures = self.failures.entry(kind).or_default();
        failures.sessions.push(session);
        failures.transient += usize::from(is_transient);
        failures.note_environment(environment);
        let known = &failures.example;
        if failures.sessions.len() == 1
            || (call.ts, call.session_id, call.error_line, call.duration_ms)
                > (known.ts, &known.session_id, known.error_line.as_deref(), known.duration_ms)
        {
            let FailedCall { ts, duration_ms, error_kind, .. } = *call;
            failures.example = Example {
                ts,
                session_id: call.session_id.into(),
                error_line: call.error_line.map(str::to_owned),
                duration_ms,
                error_kind,
            };
        }
        if is_transient || call.class == FailureClass::Timeout {
            self.troubled.insert(session);
        }
    }

    pub fn finish(mut self, callees: &[Callee]) -> Vec<Suspect> {
        let mut fleets: HashMap<Fleet, Breakdown> = HashMap::default();
        self.population.members.iter().for_each(|member| fleets.entry(member.fleet()).or_default().add(member));
        let mut suspects = self.failed_calls(callees, &fleets);
        suspects.extend(
            self.loops(&fleets)
                .into_iter()
                .chain(self.low_scores(&fleets))
                .map(|finding| Suspect { finding, is_batch: true }),
        );
        suspects
    }

    fn blank(&self, (agent, environment): Fleet, failure_class: FailureClass) -> Finding {
        Finding {
            agent: self.population.name(agent).unwrap_or_default(),
            environment: self.population.name(environment),
            non_production: environment != ABSENT,
            failure_class,
            since: self.since,
            ..Finding::default()
        }
    }

    fn failed_calls(&mut self, callees: &[Callee], fleets: &HashMap<Fleet, Breakdown>) -> Vec<Suspect> {
        let labels = &mut self.population.labels;
        let many_errors = labels.number(Some(MANY_ERRORS));
        let calls: HashMap<_, _> = callees
            .iter()
            .map(|Callee { agent, non_production, tool, model, calls }| {
                (
                    (
                        [Some(&**agent), tool.as_deref(), model.as_deref()].map(|label| labels.number(label)),
                        *non_production,
                    ),
                    *calls,
                )
            })
            .collect();
        // An agent's own failures are a share of its sessions.
        let calls_of = |kind: &Kind| match (kind.tool, kind.model) {
            (ABSENT, ABSENT) => fleets.get(&kind.fleet).map(|fleet| fleet.all.sessions),
            (tool, model) => {
                calls.get(&([kind.fleet.0, tool, model], kind.fleet.1 != ABSENT)).map(|calls| *calls as f64)
            }
        };

        let mut suspects = Vec::new();
        let mut rest = HashMap::<Kind, Failures>::default();
        for (kind, mut failures) in std::mem::take(&mut self.failures) {
            let suspect = self.suspect(kind, &mut failures, calls_of(&kind), fleets);
            if suspect.as_ref().is_none_or(|suspect| !suspect.is_batch) {
                rest.entry(Kind { signature: many_errors, ..kind }).or_default().absorb(failures);
            }
            suspects.extend(suspect);
        }
        for (kind, mut failures) in
            rest.into_iter().filter(|(_, rest)| rest.signatures >= self.settings.batch_steps.max(2) as usize)
        {
            suspects
                .extend(self.suspect(kind, &mut failures, calls_of(&kind), fleets).filter(|suspect| suspect.is_batch));
        }
        let is_routine = |finding: &Finding| {
            let tool = finding
                .tool
                .as_deref()
                .filter(|_| finding.failure_class == FailureClass::EmptyOutput && finding.harm == 0.0);
            tool.is_some_and(|tool| self.standards.routine_blanks.has(&finding.agent, tool))
        };
        suspects.retain(|suspect| !is_routine(&suspect.finding));
        suspects
    }

    fn suspect(
        &self,
        kind: Kind,
        failures: &mut Failures,
        calls: Option<f64>,
        fleets: &HashMap<Fleet, Breakdown>,
    ) -> Option<Suspect> {
        let steps = failures.sessions.len();
        let streak_steps = self.settings.streak_steps.get() as usize;
        if steps < streak_steps.min(self.settings.batch_steps as usize) {
            return None;
        }
        failures.sessions.sort_unstable();
        let by_session = || failures.sessions.chunk_by(PartialEq::eq);
        let Example { ts, session_id, error_line, duration_ms, error_kind } = failures.example.clone();
        let example = error_line.unwrap_or_else(|| match kind.class {
            FailureClass::EmptyOutput => "the output was blank".into(),
            FailureClass::Truncated => "the answer was cut at its token limit".into(),
            FailureClass::Timeout => format!("a call took {} ms", duration_ms.map(short_number).unwrap_or_default()),
            _ => "the call failed with no output".into(),
        });
        let mut finding = Finding {
            tool: self.population.name(kind.tool),
            model: self.population.name(kind.model),
            signature: self.population.name(kind.signature),
            environment: failures.environment.and_then(|environment| self.population.name(environment)),
            error_kind,
            steps: steps as i64,
            sessions: by_session().count() as i64,
            share: (steps as f64 / calls?).min(1.0),
            transient: 2 * failures.transient > steps,
            last_seen: ts,
            example: if failures.signatures > 1 {
                format!("{} different errors, such as: {example}", failures.signatures)
            } else {
                example
            },
            example_session: session_id.into(),
            ..self.blank(kind.fleet, kind.class)
        };
        let is_batch = finding.is_batch(self.settings);
        if !is_batch && (kind.tool == ABSENT || by_session().all(|same| same.len() < streak_steps)) {
            return None;
        }
        // A sub-agent's failures are measured among the sessions of the agent that most often calls it.
        let members = Vec::from_iter(by_session().filter_map(|same| self.population.member(same[0])));
        if let Some(fleet) = commonest(members.iter().map(|member| member.fleet())) {
            self.measure(&mut finding, members.into_iter().filter(|member| member.fleet() == fleet), &fleets[&fleet]);
        }
        Some(Suspect { finding, is_batch })
    }

    fn measure<'m>(&self, finding: &mut Finding, members: impl Iterator<Item = &'m Member>, all: &Breakdown) {
        let mut with = Breakdown::default();
        members.for_each(|member| with.add(member));
        finding.measure_harm(&with, all);
        finding.locate(&with, all, &self.population);
    }

    /// One for each agent: a model that loops does so on whichever tool is at hand.
    fn loops(&self, fleets: &HashMap<Fleet, Breakdown>) -> Vec<Finding> {
        let mut looping: HashMap<Fleet, Vec<(&Member, LabelNumber, i64)>> = HashMap::default();
        for member in &self.population.members {
            if let Some((tool, repeats)) = member.longest_loop {
                looping.entry(member.fleet()).or_default().push((member, tool, repeats));
            }
        }
        let finding = |(fleet, sessions): (Fleet, Vec<(&Member, LabelNumber, i64)>)| {
            let (worst, worst_tool, most_repeats) =
                *sessions.iter().max_by_key(|(member, _, repeats)| (repeats, &member.id))?;
            let usual_tool = commonest(sessions.iter().map(|(_, tool, _)| *tool));
            let has_most =
                |tool: &LabelNumber| 2 * sessions.iter().filter(|(_, own, _)| own == tool).count() > sessions.len();
            let mut finding = Finding {
                tool: usual_tool.filter(has_most).and_then(|tool| self.population.name(tool)),
                steps: sessions.iter().map(|(.., repeats)| repeats).sum(),
                sessions: sessions.len() as i64,
                share: sessions.len() as f64 / fleets[&fleet].all.sessions,
                last_seen: sessions.iter().map(|(member, ..)| member.ended_at).max()?,
                example: format!(
                    "{} was called {most_repeats} times with the same input and result",
                    one_line(&self.population.name(worst_tool)?, 80)
                ),
                example_session: worst.id.to_string(),
                ..self.blank(fleet, FailureClass::Loop)
            };
            self.measure(&mut finding, sessions.iter().map(|(member, ..)| *member), &fleets[&fleet]);
            Some(finding)
        };
        looping.into_iter().filter_map(finding).collect()
    }

    /// A low score belongs to a session, not to its last tool. Its harm is what no failure explains, beyond the other models' on that work.
    fn low_scores(&self, fleets: &HashMap<Fleet, Breakdown>) -> Vec<Finding> {
        let mut groups: HashMap<_, Vec<(u64, &Member)>> = HashMap::default();
        let mut failure_free: HashMap<_, Totals> = HashMap::default();
        for (hash, member) in self.population.hashes().filter(|(_, member)| member.score.is_some()) {
            let work = (member.fleet(), member.label(LabelField::Capability));
            groups.entry((work, member.label(LabelField::Model))).or_default().push((hash, member));
            if member.is_failure_free {
                failure_free.entry(work).or_default().add(member);
            }
        }
        let is_low = |member: &Member| member.score < Some(self.standards.low_score);
        let finding = |((work @ (fleet, capability), model), scored): (((Fleet, _), _), Vec<(u64, &Member)>)| {
            let low = Vec::from_iter(scored.iter().map(|(_, member)| *member).filter(|member| is_low(member)));
            let lowest = low.iter().min_by(|a, b| {
                a.score.unwrap_or_default().total_cmp(&b.score.unwrap_or_default()).then(a.id.cmp(&b.id))
            })?;
            let spared = Vec::from_iter(
                scored.iter().filter(|(hash, _)| !self.troubled.contains(hash)).map(|(_, member)| is_low(member)),
            );
            let capability_name = self.population.name(capability)?;
            let model_name = self.population.name(model);
            let with_model = model_name.as_ref().map(|model| format!(" with {model}")).unwrap_or_default();
            let mut finding = Finding {
                signature: Some(format!("low scores on {capability_name}{with_model}")),
                capability: Some(capability_name),
                model: model_name,
                steps: low.len() as i64,
                sessions: low.len() as i64,
                share: low.len() as f64 / scored.len() as f64,
                share_without_outages: (spared.len() >= LEAST_SPARED)
                    .then(|| spared.iter().filter(|is_low| **is_low).count() as f64 / spared.len() as f64),
                last_seen: low.iter().map(|member| member.ended_at).max()?,
                example: format!(
                    "{} of {} sessions scored under {}; the lowest {}",
                    low.len(),
                    scored.len(),
                    short_number(self.standards.low_score),
                    short_number(lowest.score?)
                ),
                example_session: lowest.id.to_string(),
                ..self.blank(fleet, FailureClass::ScoreLow)
            };
            if !finding.is_batch(self.settings) {
                return None;
            }
            let mut with = Breakdown::default();
            let mut all = Breakdown::default();
            let mut ours = Totals::default();
            low.iter().for_each(|member| with.add(member));
            scored.iter().for_each(|(_, member)| all.add(member));
            scored.iter().filter(|(_, member)| member.is_failure_free).for_each(|(_, member)| ours.add(member));
            let others = failure_free.get(&work).copied().unwrap_or_default().without(&ours);
            // With no other model to go by, nothing says that these scores could be higher.
            let expected = if others.sessions >= TELLING_SESSIONS {
                ours.sessions * others.failed / others.sessions
            } else {
                ours.failed
            };
            // A dearer model wastes only what its extra failures cost.
            let excess = ours.failed - expected;
            finding.set_harm(&ours, &others, excess, excess * ratio(ours.usd, ours.priced).unwrap_or(0.0));
            finding.comparison = self.scores_by_model(&fleets[&fleet], capability);
            finding.locate(&with, &all, &self.population);
            Some(finding)
        };
        groups.into_iter().filter_map(finding).collect()
    }

    fn scores_by_model(&self, fleet: &Breakdown, capability: LabelNumber) -> Option<String> {
        let models =
            fleet.alike.iter().filter(|((work, _), totals)| *work == capability && totals.scored >= TELLING_SESSIONS);
        let scores = models.filter_map(|((_, model), totals)| {
            Some((totals.mean_score()?, one_line(&self.population.name(*model)?, 80)))
        });
        let [(highest, best), (lowest, worst)] = extremes(scores.collect())?;
        Some(format!("on the same work, models score from {lowest:.2} with {worst} to {highest:.2} with {best}"))
    }
}

fn commonest<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value)
}
