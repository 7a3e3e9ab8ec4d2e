//! Seeded simulations of the decisions that rrsi makes alone. Only the agents are made up.

mod checks;
mod drift;
mod faults;
mod fleet;
mod lessons;
mod rollouts;
mod trial;
mod tuning;
mod world;

use std::sync::Mutex;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Rollouts,
    Checks,
    Drift,
    Faults,
    Lessons,
    Tuning,
}

#[derive(Args)]
pub struct Arguments {
    /// [default: all]
    parts: Vec<Part>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many times each kind of fault is run
    #[arg(long, default_value_t = 20)]
    fault_runs: u64,
    /// How many times each kind of change is rolled out
    #[arg(long, default_value_t = 1000)]
    rollout_runs: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut meets_targets = true;
    for part in
        Part::value_variants().iter().filter(|part| arguments.parts.is_empty() || arguments.parts.contains(part))
    {
        meets_targets &= match part {
            Part::Rollouts => rollouts::run(arguments.seed, arguments.rollout_runs),
            Part::Checks => checks::run(arguments.seed)?,
            Part::Drift => drift::run(arguments.seed),
            Part::Faults => faults::run(arguments.seed, arguments.fault_runs)?,
            Part::Lessons => lessons::run(arguments.seed, arguments.fault_runs)?,
            Part::Tuning => tuning::run(arguments.seed, arguments.fault_runs)?,
        };
    }
    ensure!(meets_targets, "a target was missed");
    Ok(())
}

/// Each run has its own generator, so the results do not depend on the number of cores.
fn repeat<T: Send>(name: &str, seed: u64, runs: u64, run: impl Fn(u64, &mut StdRng) -> T + Sync) -> Vec<T> {
    let seed = name.bytes().fold(seed, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into()));
    let mut seeds = StdRng::seed_from_u64(seed);
    let queue = Mutex::new((0..runs).map(move |number| (number, seeds.random())));
    let results = Mutex::new(Vec::new());
    let next = || queue.lock().expect("no run has panicked").next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((number, seed)) = next() {
                    let result = run(number, &mut StdRng::seed_from_u64(seed));
                    results.lock().expect("no run has panicked").push(result);
                }
            });
        }
    });
    results.into_inner().expect("no run has panicked")
}

/// NaN if there are none.
fn percentile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() as f64 * fraction) as usize).copied().unwrap_or(f64::NAN)
}

/// With a median of 1.
fn log_normal(spread: f64, random: &mut StdRng) -> f64 {
    let normal =
        (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * random.random::<f64>()).cos();
    (spread * normal).exp()
}
