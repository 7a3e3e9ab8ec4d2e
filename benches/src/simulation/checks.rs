//! How long a round of checks takes with many rollouts at once, as the fleet's history grows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rrsi_config::Config;
use rrsi_control::Proposal;
use rrsi_control::regulator::{Request, handle_request};
use rrsi_decisions::suggestion::Suggestion;
use serde_json::{Value, json};

use super::fleet::Fleet;
use super::trial::Tenants;
use super::{log_normal, percentile};

const ROLLOUTS: u32 = 100;
const STEPS_PER_SESSION: u32 = 8;
const FLEET_STEPS: [u32; 2] = [1_000_000, 4_000_000];
/// Of each agent, between two rounds.
const NEW_SESSIONS: u32 = 10;
const ROUNDS: usize = 9;
const TICK: Duration = Duration::from_millis(100);

pub fn run(seed: u64) -> Result<bool> {
    let agents = Vec::from_iter((0..ROLLOUTS).map(|number| format!("agent-{number}")));
    let declared = json!({"parameters": {"temperature": {"type": "number", "default": 0.7}}});
    let tasks = json!({"agents": Value::from_iter(agents.iter().map(|agent| (agent, declared.clone())))});
    // With no anchors, each starts at once. A tiny `alpha` keeps chance from ending any.
    let files = [
        ("task_config.yaml", tasks.to_string()),
        ("regularization.yaml", "rollout: {settle_seconds: 0, lease_seconds: 3600, alpha: 1e-6}".into()),
    ];
    let mut fleet = Fleet::start(&Arc::new(Config::parse(&files.map(|(name, text)| (name.to_owned(), text)).into())?))?;
    fleet.workspace.simulated_now = Some(fleet.now);
    for agent in &agents {
        let written = json!({"agent": agent, "target_module": "agent", "parameters": {"temperature": 0.2}, "verification": "score"});
        let proposal = Proposal::from_outside(
            Suggestion::from_object(written.as_object().cloned().unwrap_or_default()),
            "simulation",
        );
        handle_request(&mut fleet.workspace, Request::Propose { proposal: Box::new(proposal), dry_run: false })?;
    }
    fleet.starter.start_rollouts(&mut fleet.workspace)?;

    let random = &mut StdRng::seed_from_u64(seed);
    let tenants = Tenants::new();
    let mut work = |fleet: &mut Fleet, sessions| {
        agents.iter().try_for_each(|agent| {
            fleet.agent.clone_from(agent);
            fleet.work_by(TICK, sessions, random, |_, _, _, random| Ok(session(&tenants, random)))
        })
    };
    println!(
        "{ROLLOUTS} rollouts with 300 tenants each, and {} new sessions before each round",
        ROLLOUTS * NEW_SESSIONS
    );
    let mut steps = 0;
    let mut medians = Vec::new();
    for target in FLEET_STEPS {
        work(&mut fleet, (target - steps) / ROLLOUTS / STEPS_PER_SESSION)?;
        let backlog = timed_round(&mut fleet)?;
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            work(&mut fleet, NEW_SESSIONS)?;
            rounds.push(timed_round(&mut fleet)?);
        }
        let open = fleet.workspace.catalog.journal().open_rollouts()?;
        let weighed: u64 = open.iter().map(|open| open.value.evidence.overall.sessions()).sum();
        ensure!(
            open.iter().filter(|open| open.value.phase.is_running()).count() == agents.len(),
            "a rollout has ended"
        );
        ensure!(10 * weighed >= 9 * u64::from(target / STEPS_PER_SESSION), "only {weighed} sessions were weighed");
        medians.push(percentile(rounds.iter().copied(), 0.5));
        println!(
            "{target} steps: median {:.0} ms, longest {:.0} ms; {backlog:.0} ms for the round that took in the last {} at once",
            medians[medians.len() - 1],
            rounds.iter().copied().fold(0.0, f64::max),
            target - steps
        );
        steps = target;
    }
    println!("ratio {:.2}; targets: under 1,000 ms, and at most 1.5\n", medians[1] / medians[0]);
    Ok(medians[1] < 1000.0 && medians[1] <= 1.5 * medians[0])
}

/// In milliseconds.
fn timed_round(fleet: &mut Fleet) -> Result<f64> {
    let began = Instant::now();
    fleet.judge.check_rollouts(&mut fleet.workspace)?;
    Ok(1000.0 * began.elapsed().as_secs_f64())
}

fn session(tenants: &Tenants, random: &mut StdRng) -> Vec<Value> {
    let tenant = tenants.pick(random);
    let score = u8::from(random.random_bool(0.8));
    let step = |step_id: u32| match step_id % 2 {
        0 => {
            json!({"step_id": step_id, "tenant": tenant, "tool_call": {"name": "search", "output": "[1]", "duration_ms": 300.0 * log_normal(0.8, random)}})
        }
        _ => {
            json!({"step_id": step_id, "model": "medium", "model_call": {"duration_ms": 900}, "cost_usd": 0.005 * log_normal(1.0, random), "eval_score": score})
        }
    };
    (0..STEPS_PER_SESSION).map(step).collect()
}
