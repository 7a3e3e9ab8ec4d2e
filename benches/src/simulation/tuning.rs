//! One rrsi meets a series of faults and tunes itself. Fresh ones are then given its tuned settings, and meet other faults beside the defaults.

use std::sync::Arc;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rrsi_config::{Config, ConfigVersion, OWN_AGENT};
use rrsi_decisions::tuning::declaration;
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_model::time::{DAY, Time};
use rrsi_store::catalog::journal::Promotion;

use super::faults::leave_alone;
use super::fleet::{self, AGENT, Fleet};
use super::repeat;
use super::world::{FAULTS, Fault, HEALTHY, Trouble, fails};

const SESSIONS_TO_MEASURE: u32 = 5000;

const fn slow(share: f64, from_ms: f64, to_ms: f64) -> Trouble {
    Trouble::Slow { share, from_ms, to_ms }
}

/// None of them is among [`FAULTS`]. They come round twice.
#[rustfmt::skip]
const TRAINING: [Fault; 7] = [
    Fault { troubles: &[("search", slow(0.3, 7000.0, 9500.0))], ..HEALTHY },
    Fault { troubles: &[("sql_query", fails(0.25, "Error: rate limit exceeded", 700.0))], ..HEALTHY },
    Fault { troubles: &[("send_email", slow(0.2, 5200.0, 6500.0))], ..HEALTHY },
    Fault { troubles: &[("sql_query", fails(0.3, "Error: request throttled", 100.0))], ..HEALTHY },
    Fault { troubles: &[("send_email", slow(0.3, 6000.0, 10_000.0))], ..HEALTHY },
    Fault { troubles: &[("search", fails(0.3, "Error: too many connections", 350.0))], ..HEALTHY },
    Fault { troubles: &[("search", slow(0.25, 7600.0, 9000.0))], ..HEALTHY },
];

#[derive(Clone, Copy, Default)]
struct Sums {
    rollouts: f64,
    repaired: f64,
    /// Rollouts that were proven worse, and promotions where nothing can help.
    harms: f64,
    /// What sessions waited longer in the rollouts that were not kept.
    wasted_seconds: f64,
    hours: f64,
    /// Of a session under the config at the end.
    seconds: f64,
}

impl std::ops::Add for Sums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rollouts: self.rollouts + other.rollouts,
            repaired: self.repaired + other.repaired,
            harms: self.harms + other.harms,
            wasted_seconds: self.wasted_seconds + other.wasted_seconds,
            hours: self.hours + other.hours,
            seconds: self.seconds + other.seconds,
        }
    }
}

/// On the others, neither multiplier is ever used.
fn is_touched(fault: &&Fault) -> bool {
    fault.troubles.iter().any(|(_, trouble)| match trouble {
        Trouble::Fails { output, .. } => output.contains("429"),
        Trouble::LongAnswers { .. } => false,
        _ => true,
    })
}

pub fn run(seed: u64, runs: u64) -> Result<bool> {
    let tuned = train(seed)?;
    let reflectors = [(fleet::config("reflector: {self_tuning: false}")?, None), (fleet::config("")?, Some(&tuned))];
    println!("{runs} runs of each fault, fixed → self-tuned");
    println!(
        "{:32}{:>14}{:>14}{:>14}{:>16}{:>18}{:>20}",
        "", "rollouts", "repaired", "harms", "minutes wasted", "hours to repair", "seconds a session"
    );
    let show = |name: &str, sums: [Sums; 2], runs: f64| {
        let pair =
            |digits: usize, of: &dyn Fn(Sums) -> f64| format!("{:.digits$} → {:.digits$}", of(sums[0]), of(sums[1]));
        let counts = [|sums: Sums| sums.rollouts, |sums: Sums| sums.repaired, |sums: Sums| sums.harms]
            .map(|of| format!("{:>14}", pair(0, &of)));
        println!(
            "{name:32}{}{:>16}{:>18}{:>20}",
            counts.concat(),
            pair(0, &|sums| sums.wasted_seconds / 60.0),
            pair(1, &|sums| sums.hours / sums.repaired),
            pair(2, &|sums| sums.seconds / runs)
        );
    };
    let mut totals = [Sums::default(); 2];
    for fault in FAULTS.iter().filter(is_touched) {
        let mut sums = [Sums::default(); 2];
        for (at, (config, tuned)) in reflectors.iter().enumerate() {
            for one in repeat(fault.name, seed, runs, |_, random| meet(fault, config, *tuned, random)) {
                sums[at] = sums[at] + one?;
            }
            totals[at] = totals[at] + sums[at];
        }
        show(fault.name, sums, runs as f64);
    }
    show("all", totals, runs as f64 * FAULTS.iter().filter(is_touched).count() as f64);
    let [fixed, tuned] = totals.map(|sums| sums.rollouts / sums.repaired);
    println!("rollouts a repair: {fixed:.2} → {tuned:.2} (target: fewer, with no more harms or waste)\n");
    Ok(tuned < fixed && totals[1].harms <= totals[0].harms && totals[1].wasted_seconds <= totals[0].wasted_seconds)
}

/// Each fault befalls an agent of its own. Returns the settings at the end.
fn train(seed: u64) -> Result<Promotion> {
    let mut config = Config::clone(&*fleet::config("")?);
    let random = &mut StdRng::seed_from_u64(seed);
    let agents = Vec::from_iter((0..2 * TRAINING.len()).map(|number| format!("{AGENT}-{number}")));
    let declared = config.tasks.agents[AGENT].clone();
    config.tasks.agents.extend(agents.iter().map(|agent| (agent.clone(), declared.clone())));
    let mut fleet = Fleet::start(&Arc::new(config))?;
    for (agent, fault) in agents.into_iter().zip(TRAINING.iter().cycle()) {
        fleet.agent = agent;
        leave_alone(&mut fleet, fault, random)?;
        let rest = (fleet.now + 6 * DAY).floor(DAY).since(fleet.now);
        fleet.work(&HEALTHY, rest, 1, random)?;
        fleet.control_round()?;
    }
    for tuning in fleet.workspace.catalog.journal().tunings()? {
        println!(
            "{} {} {} → {}: {}; {}",
            tuning.suggestion_id, tuning.setting, tuning.old, tuning.new, tuning.status, tuning.reason
        );
    }
    let own = fleet.workspace.catalog.journal().promoted(OWN_AGENT)?.context("it tuned nothing")?.value;
    Ok(Promotion { suggestion_id: None, previous: None, ..own })
}

/// Tuned values are promoted, and not configured, since the reflector treats the two differently.
/// One fault gives too few repairs to tune them further.
fn meet(fault: &Fault, config: &Arc<Config>, tuned: Option<&Promotion>, random: &mut StdRng) -> Result<Sums> {
    let mut fleet = Fleet::start(config)?;
    if let Some(tuned) = tuned {
        fleet.workspace.catalog.journal().record_declaration(OWN_AGENT, &declaration(&config.harness))?;
        fleet.workspace.catalog.journal().record_promotion(tuned)?;
    }
    let ending = leave_alone(&mut fleet, fault, random)?;
    let catalog = &fleet.workspace.catalog;
    let mut started = Vec::new();
    for id in catalog.journal().suggestions_since(Time::MIN)? {
        started.extend(
            catalog
                .journal()
                .rollout(&id)?
                .map(|recorded| recorded.value)
                .filter(|rollout| rollout.started_at.is_some()),
        );
    }
    let versions = catalog.journal().config_versions()?;
    let seconds_under = |version: &str| {
        versions.iter().find(|known| known.version == version).map_or(f64::NAN, |config| seconds(fault, config))
    };
    let wasted = |rollout: &Rollout| {
        rollout.evidence.overall.trial.sessions as f64
            * (seconds_under(&rollout.version) - seconds_under(&rollout.base_version)).max(0.0)
    };
    let rolled_back = started.iter().filter(|rollout| rollout.phase == Phase::RolledBack).count();
    Ok(Sums {
        rollouts: started.len() as f64,
        repaired: ending.hours_to_repair.is_some().into(),
        harms: rolled_back as f64 + f64::from(!fault.is_fixable && ending.has_promotion),
        wasted_seconds: started.iter().filter(|rollout| rollout.phase.has_failed()).map(wasted).sum(),
        hours: ending.hours_to_repair.unwrap_or_default(),
        seconds: seconds(fault, &fleet.promoted()?),
    })
}

/// Of a session. Every config gets the same random numbers.
fn seconds(fault: &Fault, config: &ConfigVersion) -> f64 {
    let steps = (0..SESSIONS_TO_MEASURE)
        .flat_map(|seed| fault.session(config, config, &mut StdRng::seed_from_u64(seed.into())).steps);
    steps.filter_map(|step| step["tool_call"]["duration_ms"].as_f64()).sum::<f64>()
        / 1000.0
        / f64::from(SESSIONS_TO_MEASURE)
}
