//! Many rollouts of one change, through the code that gathers and weighs their evidence.

use rand::Rng;
use rand::rngs::StdRng;
use rrsi_model::config::{ConfigVersion, RolloutSettings};
use rrsi_model::decision::Outcome;
use rrsi_model::query::Snapshot;
use rrsi_model::record::{Arrival, FailureClass};
use rrsi_model::rollout::{Call, Evidence, Gathering, Observation, Phase, Rollout, Settled};
use rrsi_model::suggestion::{Candidate, Metric, Stage, Suggestion};
use rrsi_model::time::Time;

use super::{log_normal, percentile, repeat};

const RUNS: u64 = 1000;
const SESSIONS_PER_CHECK: u64 = 100;
/// What 1,000 sessions an hour bring by the default deadline.
const MAX_SESSIONS: u64 = 72_000;
const WATCH_SESSIONS: u64 = 24_000;
const ALL_SETTLED: Settled = Settled { quiet_since: i64::MAX, begun_by: 0 };
const SCORE: f64 = 0.8;
/// The busier ones are listed more than once.
const CAPABILITIES: [&str; 10] = ["a", "a", "a", "a", "b", "b", "c", "d", "e", "f"];

struct Change {
    score: f64,
    cost_factor: f64,
}

struct Ending {
    phase: Phase,
    exposed: f64,
    /// Promoted, then rolled back within the day.
    is_undone: bool,
}

pub fn run(seed: u64) -> bool {
    println!("{RUNS} rollouts each, checked every {SESSIONS_PER_CHECK} sessions, for up to {MAX_SESSIONS}");
    println!(
        "{:44}{:>10}{:>13}{:>11}{:>8}   sessions exposed: median, P90",
        "", "promoted", "rolled back", "undecided", "undone"
    );
    let report = |name: &str, change: Change, start: fn(u64) -> (Outcome, Metric)| {
        let endings = repeat(name, seed, RUNS, |number, random| roll_out(&change, start(number), random));
        let count = |phase| endings.iter().filter(|ending| ending.phase == phase).count() as u64;
        let [promoted, rolled_back, undecided] = [Phase::Watch, Phase::RolledBack, Phase::Undecided].map(count);
        let [median, p90] =
            [0.5, 0.9].map(|fraction| percentile(endings.iter().map(|ending| ending.exposed), fraction));
        let undone = endings.iter().filter(|ending| ending.is_undone).count();
        println!("{name:44}{promoted:>10}{rolled_back:>13}{undecided:>11}{undone:>8}   {median}, {p90}");
        (promoted, rolled_back)
    };
    let any = |number| {
        ([Outcome::Approve, Outcome::Canary][number as usize % 2], Metric::ALL[number as usize / 2 % Metric::ALL.len()])
    };
    let for_cost = |_| (Outcome::Canary, Metric::Cost);
    let (promoted, rolled_back) = report("no effect", Change { score: SCORE, cost_factor: 1.0 }, any);
    let (harm_promoted, _) =
        report("score 0.80 to 0.75, 30% cheaper", Change { score: 0.75, cost_factor: 0.7 }, for_cost);
    report("same score, 30% cheaper", Change { score: SCORE, cost_factor: 0.7 }, for_cost);
    report("score 0.80 to 0.85", Change { score: 0.85, cost_factor: 1.0 }, |_| (Outcome::Canary, Metric::Score));
    println!("targets: with no effect at most 2% promoted and 2% rolled back; the lower score never promoted\n");
    promoted.max(rolled_back) <= RUNS / 50 && harm_promoted == 0
}

fn roll_out(change: &Change, (decision, verification): (Outcome, Metric), random: &mut StdRng) -> Ending {
    let (settings, at) = (RolloutSettings::default(), Snapshot::default());
    let mut rollout = waiting(verification, random);
    rollout.start(decision, &settings, at);
    let mut exposed = 0.0;
    for first in (0..MAX_SESSIONS).step_by(SESSIONS_PER_CHECK as usize) {
        let (mut gathering, split) = (Gathering::new(&rollout), rollout.split());
        for number in first..first + SESSIONS_PER_CHECK {
            let id = number.to_string();
            let change = Some(change).filter(|_| split.tries(&id));
            exposed += f64::from(change.is_some());
            gathering.add(&session(&id, number, change, random));
        }
        let stretch = gathering.finish(ALL_SETTLED);
        match rollout.weigh(&stretch, &settings) {
            Call::Promote(proof) => {
                rollout.promote(proof, at);
                let is_undone = is_undone_in_watch(rollout, change, random);
                return Ending { phase: Phase::Watch, exposed, is_undone };
            }
            Call::RollBack(_) => return Ending { phase: Phase::RolledBack, exposed, is_undone: false },
            Call::Widen => rollout.widen(at),
            // A futile one is left to run on, which can only add to the wrong calls.
            Call::Hold(_) | Call::Misfit(_) | Call::Futile(_) => rollout.begin_stretch(at),
        }
    }
    Ending { phase: Phase::Undecided, exposed, is_undone: false }
}

fn is_undone_in_watch(mut rollout: Rollout, change: &Change, random: &mut StdRng) -> bool {
    let mut stretch = Evidence::default();
    (0..WATCH_SESSIONS).step_by(SESSIONS_PER_CHECK as usize).any(|first| {
        let mut gathering = Gathering::new(&rollout);
        (first..first + SESSIONS_PER_CHECK)
            .for_each(|number| gathering.add(&session(&number.to_string(), number, Some(change), random)));
        stretch.add(&gathering.finish(ALL_SETTLED));
        matches!(rollout.weigh(&stretch, &RolloutSettings::default()), Call::RollBack(_))
    })
}

/// It passes or fails, which is the noisiest that a score can be. Cost and time have long tails.
fn session<'a>(id: &'a str, number: u64, change: Option<&Change>, random: &mut StdRng) -> Observation<'a> {
    let failure_class = match random.random_range(0..100) {
        0..2 => FailureClass::Timeout,
        2..5 => FailureClass::ToolError,
        5 => FailureClass::EmptyOutput,
        _ => FailureClass::Ok,
    };
    Observation {
        session_id: id,
        step_id: Some(1),
        agent: "support",
        capability: CAPABILITIES[random.random_range(0..CAPABILITIES.len())],
        config_version: Some(if change.is_some() { "new" } else { "old" }),
        tool: Some("query"),
        input: None,
        ts: Time(0),
        is_timed: false,
        duration_ms: Some(2000.0 * log_normal(0.8, random)),
        errored: matches!(failure_class, FailureClass::Timeout | FailureClass::ToolError),
        failure_class,
        eval_score: Some(random.random_bool(change.map_or(SCORE, |change| change.score)).into()),
        cost_usd: Some(0.02 * change.map_or(1.0, |change| change.cost_factor) * log_normal(1.0, random)),
        has_tokens: true,
        arrival: Arrival(number as i64),
        commit: 1,
    }
}

fn waiting(verification: Metric, random: &mut StdRng) -> Rollout {
    let (agent, target_module, verification) = ("support".to_owned(), "query".to_owned(), verification.to_string());
    let version = ConfigVersion { agent: agent.clone(), version: "new".into(), values: Default::default() };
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
    };
    Rollout::waiting(&candidate, &version, Time(0))
}
