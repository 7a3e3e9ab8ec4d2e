//! One rollout of one change, through the code that summarizes sessions, enrols them and weighs their arms.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rand::Rng;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rrsi_config::{AGENT_MODULE, Config, ConfigVersion, Metric};
use rrsi_decisions::decision::Outcome;
use rrsi_decisions::query::Snapshot;
use rrsi_decisions::suggestion::{Candidate, Stage, Suggestion};
use rrsi_judge::rollout::{Enrolment, Evidence, Judgement, Phase, Plan, Rollout, Traffic, Trials};
use rrsi_model::batch::Batch;
use rrsi_model::pane::PaneSums;
use rrsi_model::record::{Arrival, Facts, FailureClass, Record, StepKind, Texts, TimeSource};
use rrsi_model::session::summarize;
use rrsi_model::time::{DAY, Time};

use super::log_normal;

const SESSIONS_PER_CHECK: u32 = 100;
const TOOL: &str = "query";
/// The busier ones are listed more than once.
const CAPABILITIES: [&str; 10] = ["a", "a", "a", "a", "b", "b", "c", "d", "e", "f"];
const VICTIM: &str = "victim";

/// 300 of them. One has 3% of the traffic, and the others' shares fall from 15% to 0.05% by Zipf's law.
pub struct Tenants(Vec<String>, WeightedIndex<f64>);

impl Tenants {
    pub fn new() -> Self {
        let total: f64 = (1..300).map(|rank| 1.0 / f64::from(rank)).sum();
        let others = (1..300).map(|rank| (format!("t{rank}"), 0.97 / total / f64::from(rank)));
        let (names, shares): (_, Vec<_>) = others.chain([(VICTIM.into(), 0.03)]).unzip();
        Self(names, WeightedIndex::new(shares).expect("the shares are positive"))
    }

    pub fn pick(&self, random: &mut StdRng) -> &str {
        &self.0[random.sample(&self.1)]
    }
}

/// Each is a share of its sessions. A score passes or fails, which is the noisiest that one can be.
#[derive(Clone, Copy)]
pub struct Agent {
    pub score: Option<f64>,
    /// As a multiple of the usual.
    pub cost: f64,
    pub tool_share: f64,
    /// These two are shares of those that call the tool.
    pub tool_failures: f64,
    pub fatal_timeouts: f64,
    pub loops: f64,
    pub model_errors: f64,
    pub truncations: f64,
    pub destroys_tenant: bool,
}

impl Agent {
    pub const FLAWLESS: Self = Self {
        score: None,
        cost: 1.0,
        tool_share: 1.0,
        tool_failures: 0.0,
        fatal_timeouts: 0.0,
        loops: 0.0,
        model_errors: 0.0,
        truncations: 0.0,
        destroys_tenant: false,
    };

    /// A tool call, or none, and then a model call. Cost and time have long tails.
    fn act(&self, labels: &Texts<'_>, facts: Facts, batch: &mut Batch, random: &mut StdRng) {
        let mut push = |step_id, kind, failure_class: FailureClass, text: Texts<'_>, more: Facts| {
            let errored =
                matches!(failure_class, FailureClass::Timeout | FailureClass::ToolError | FailureClass::ModelError);
            batch.push(&Record {
                text,
                facts: Facts { step_id: Some(step_id), kind, failure_class, errored, ..more },
                model_step: None,
            });
        };
        let mut is_doomed = self.destroys_tenant && labels.tenant == Some(VICTIM);
        let dies = if self.score.is_none() && is_doomed { 1.0 } else { self.model_errors };
        if random.random_bool(self.tool_share) {
            let failures = [
                FailureClass::Timeout,
                FailureClass::Timeout,
                FailureClass::ToolError,
                FailureClass::ToolError,
                FailureClass::ToolError,
                FailureClass::EmptyOutput,
            ];
            let is_fatal = random.random_bool(self.fatal_timeouts);
            is_doomed |= is_fatal;
            let class = match random.random_bool(self.tool_failures) {
                _ if is_fatal => FailureClass::Timeout,
                true => failures[random.random_range(0..failures.len())],
                false => FailureClass::Ok,
            };
            for step_id in 0..if random.random_bool(self.loops) { 5 } else { 1 } {
                let call =
                    Texts { tool: Some(TOOL), input: Some("q".into()), output: Some("[1]".into()), ..labels.clone() };
                push(step_id, StepKind::Tool, class, call, facts);
            }
        }
        let class = match random.random::<f64>() {
            chance if chance < dies => FailureClass::ModelError,
            chance if chance < dies + self.truncations => FailureClass::Truncated,
            _ => FailureClass::Ok,
        };
        let usd = if class == FailureClass::ModelError { 0.0 } else { 0.02 * self.cost * log_normal(1.0, random) };
        let answer = Facts {
            duration_ms: Some(2000.0 * log_normal(0.8, random)),
            eval_score: self.score.map(|score| (random.random_bool(score) && !is_doomed).into()),
            reported_nanos: Some((1e9 * usd) as i64),
            ..facts
        };
        push(9, StepKind::Model, class, labels.clone(), answer);
    }
}

pub struct Change {
    pub before: Agent,
    pub after: Agent,
    /// Runs take these two in turn.
    pub verifications: &'static [Metric],
    pub decisions: &'static [Outcome],
    pub has_tenants: bool,
    pub is_of_tool: bool,
    /// Whether the day after its promotion is simulated too.
    pub is_watched: bool,
    pub sessions_per_day: f64,
}

pub struct Ending {
    pub phase: Phase,
    pub exposed: f64,
    pub days: f64,
    pub was_rechecked: bool,
    /// Promoted, then rolled back.
    pub is_undone: bool,
}

struct Run<'c> {
    change: &'c Change,
    config: Config,
    tenants: Tenants,
    rollout: Rollout,
    enrolment: Enrolment,
    evidence: Evidence,
    now: Time,
    sessions: i64,
    exposed: f64,
}

impl Run<'_> {
    /// Lets some more sessions run, and checks the rollout.
    fn advance(&mut self, random: &mut StdRng) -> Judgement {
        let mut batch = Batch::default();
        let split = self.rollout.split();
        for _ in 0..SESSIONS_PER_CHECK {
            self.sessions += 1;
            self.now = self.now + DAY.div_f64(self.change.sessions_per_day);
            let id = self.sessions.to_string();
            let (agent, version) =
                if split.tries(&id) { (self.change.after, "new") } else { (self.change.before, "old") };
            self.exposed += f64::from(version == "new");
            let labels = Texts {
                session_id: &id,
                agent: "support",
                capability: CAPABILITIES[random.random_range(0..CAPABILITIES.len())],
                tenant: self.change.has_tenants.then(|| self.tenants.pick(random)),
                config_version: Some(version),
                ..Texts::default()
            };
            let facts = Facts {
                ts: self.now,
                ts_source: TimeSource::Arrival,
                arrival: Arrival(self.sessions),
                ..Facts::default()
            };
            agent.act(&labels, facts, &mut batch, random);
        }
        batch.arrived = self.now;
        let leases = BTreeMap::from([(self.rollout.suggestion_id.clone(), Time::MAX)]);
        let trials = Trials::new([&self.rollout], &leases, Default::default(), &self.config);
        let sessions = summarize(&[batch], &self.config.prices);
        let mut panes = PaneSums::default();
        sessions.iter().for_each(|(id, session)| self.enrolment.note_openings(id, session, &trials));
        for (id, mut session) in sessions {
            self.enrolment.update(&id, Arc::make_mut(&mut session), &[], &trials, &mut panes);
        }
        panes.into_panes().into_iter().for_each(|pane| self.evidence.add(pane));
        // The check comes once these sessions have settled.
        let settings = &self.config.regularization.rollout;
        self.rollout.weigh(&mut self.evidence, settings, self.now + settings.settle() + Duration::from_mins(1))
    }

    /// Returns whether it was rechecked, and whether that undid it.
    fn watch(&mut self, random: &mut StdRng) -> (bool, bool) {
        let end = self.now + self.config.regularization.rollout.watch();
        let mut was_rechecked = false;
        while self.now < end || (self.rollout.phase == Phase::Recheck && self.now < end + DAY) {
            match self.advance(random) {
                Judgement::Recheck(suspicion) => {
                    self.rollout.reopen(suspicion, self.now);
                    was_rechecked = true;
                }
                Judgement::Clear(finding) => self.rollout.clear(&finding, self.now),
                Judgement::RollBack(_) => return (true, true),
                _ => {}
            }
        }
        (was_rechecked, false)
    }
}

pub fn roll_out(change: &Change, number: u64, random: &mut StdRng) -> Ending {
    let config = Config::default();
    let at = Snapshot::default();
    let number = number as usize;
    let verification = change.verifications[number / change.decisions.len() % change.verifications.len()];
    let mut rollout = waiting(if change.is_of_tool { TOOL } else { AGENT_MODULE }, verification, random);
    let plan = Plan::new(&past_week(change), &config.regularization.rollout);
    rollout.start(change.decisions[number % change.decisions.len()] != Outcome::Approve, plan, at.commit, at.wall_now);

    let enrolment = Enrolment::default();
    let evidence = Evidence::default();
    let tenants = Tenants::new();
    let mut run =
        Run { change, config, tenants, rollout, enrolment, evidence, now: at.wall_now, sessions: 0, exposed: 0.0 };
    while run.rollout.phase.is_running() {
        match run.advance(random) {
            Judgement::Promote(proof) => run.rollout.promote(proof, run.now),
            Judgement::RollBack(harm) => run.rollout.end(Phase::RolledBack, harm, run.now),
            _ if run.now >= at.wall_now + plan.deadline() => run.rollout.end(Phase::Undecided, String::new(), run.now),
            Judgement::Widen => run.rollout.widen(run.now),
            // A futile one is left to run on, which can only add to the wrong calls.
            _ => {}
        }
    }
    let phase = run.rollout.phase;
    let exposed = run.exposed;
    let days = run.now.since(at.wall_now).div_duration_f64(DAY);
    let (was_rechecked, is_undone) =
        if phase == Phase::Watch && change.is_watched { run.watch(random) } else { (false, false) };
    Ending { phase, exposed, days, was_rechecked, is_undone }
}

fn past_week(Change { before, sessions_per_day, is_of_tool, .. }: &Change) -> Traffic {
    let sessions = 7.0 * sessions_per_day;
    Traffic {
        sessions,
        days: Some(7.0),
        scored: before.score.map_or(0.0, |_| sessions),
        mean_score: before.score,
        score_variance: before.score.map(|score| score * (1.0 - score)),
        failure_free_share: Some(
            1.0 - before.tool_share * (before.tool_failures + before.fatal_timeouts) - before.model_errors,
        ),
        tool_calls: is_of_tool.then_some(before.tool_share * sessions),
    }
}

fn waiting(module: &str, verification: Metric, random: &mut StdRng) -> Rollout {
    let agent = "support".to_owned();
    let target_module = module.to_owned();
    let verification = verification.to_string();
    let version = ConfigVersion { version: "new".into(), ..ConfigVersion::declared(&agent, &Default::default()) };
    let candidate = Candidate {
        finding: None,
        id: format!("s{}", random.random::<u32>()),
        source: "simulation".into(),
        suggestion: Suggestion { agent, target_module, verification, ..Suggestion::default() },
        base_version: Some("old".into()),
        changes: Vec::new(),
        high_risk: false,
        effort: Default::default(),
        cost: Default::default(),
        stage: Stage::Start,
        approved_by: None,
        plan: None,
    };
    candidate.rollout(&version, Time(0))
}
