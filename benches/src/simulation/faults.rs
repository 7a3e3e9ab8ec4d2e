//! A healthy fleet meets a fault, and rrsi is left alone with it. Whether it is repaired is
//! measured on the simulated agents, not taken from rrsi.

use std::time::Duration;

use anyhow::Result;
use rand::rngs::StdRng;
use rrsi_config::ConfigVersion;
use rrsi_decisions::alert::AlertKind;
use rrsi_decisions::suggestion::Subject;
use rrsi_model::time::DAY;

use super::fleet::{self, Fleet, ROUND};
use super::world::{FAULTS, Fault, HEALTHY};
use super::{percentile, repeat};

pub const SESSIONS_PER_ROUND: u32 = 500;
/// A quiet day before the fault, to learn a baseline from.
const HEALTHY_SESSIONS: u32 = 4000;
const HORIZON: Duration = DAY;
/// A repair wins back this share of the solved tasks that the fault had cost,
const REPAIRED_SHARE: f64 = 0.75;
/// and is still there after this long.
const MUST_HOLD: Duration = Duration::from_hours(2);
const SESSIONS_TO_MEASURE: u32 = 20_000;

#[derive(Default)]
pub struct Ending {
    pub hours_to_repair: Option<f64>,
    hours_to_escalate: Option<f64>,
    pub has_promotion: bool,
    suggestions: f64,
}

pub fn run(seed: u64, runs: u64) -> Result<bool> {
    let config = fleet::config("")?;
    println!("{runs} runs of each fault, at {} sessions an hour, for up to a day", 2 * SESSIONS_PER_ROUND);
    println!(
        "{:32}{:>9}{:>10}{:>11}{:>14}{:>13}",
        "", "repaired", "promoted", "escalated", "median hours", "suggestions"
    );
    let mut fixable = 0;
    let mut repaired = 0;
    let mut mishandled = 0;
    for fault in &FAULTS {
        let endings =
            repeat(fault.name, seed, runs, |_, random| leave_alone(&mut Fleet::start(&config)?, fault, random));
        let endings: Vec<_> = endings.into_iter().collect::<Result<_>>()?;
        let count = |holds: fn(&Ending) -> bool| endings.iter().filter(|ending| holds(ending)).count();
        let mended = count(|end| end.hours_to_repair.is_some());
        let promoted = count(|end| end.has_promotion);
        let escalated = count(|end| end.hours_to_escalate.is_some());
        let hours = percentile(
            endings.iter().filter_map(|end| if fault.is_fixable { end.hours_to_repair } else { end.hours_to_escalate }),
            0.5,
        );
        let suggestions = percentile(endings.iter().map(|end| end.suggestions), 0.5);
        let name = format!("{}{}", fault.name, if fault.is_fixable { "" } else { " *" });
        println!("{name:32}{mended:>9}{promoted:>10}{escalated:>11}{hours:>14.1}{suggestions:>13}");
        if fault.is_fixable {
            fixable += endings.len();
            repaired += mended;
        } else {
            mishandled += count(|end| end.has_promotion || end.hours_to_escalate.is_none());
        }
    }
    println!("repaired with no person: {repaired} of {fixable} (target 90%)");
    println!("* no allowed change can fix it; promoted something or not escalated: {mishandled} (target 0)\n");
    Ok(10 * repaired >= 9 * fixable && mishandled == 0)
}

pub fn leave_alone(fleet: &mut Fleet, fault: &Fault, random: &mut StdRng) -> Result<Ending> {
    fleet.work(&Fault { has_scores: fault.has_scores, ..HEALTHY }, DAY, HEALTHY_SESSIONS, random)?;
    let began = fleet.now;
    let mut promoted = fleet.promoted()?;
    let mut ending = Ending::default();
    let healthy = solved_share(&HEALTHY, &promoted, random);
    let broken = solved_share(fault, &promoted, random);
    let mut repaired_at = None;
    while fleet.now < repaired_at.map_or(began + HORIZON, |at| at + MUST_HOLD) {
        fleet.work(fault, ROUND, SESSIONS_PER_ROUND * fault.traffic, random)?;
        fleet.control_round()?;
        if fleet.promoted()? != promoted {
            promoted = fleet.promoted()?;
            ending.has_promotion = true;
            let is_repaired = solved_share(fault, &promoted, random) - broken >= REPAIRED_SHARE * (healthy - broken);
            repaired_at = is_repaired.then(|| repaired_at.unwrap_or(fleet.now));
        }
        let escalated_at = fleet.workspace.catalog.journal().last_alert(AlertKind::Escalation, &promoted.agent)?;
        ending.hours_to_escalate =
            ending.hours_to_escalate.or(escalated_at.map(|at| at.since(began).as_secs_f64() / 3600.0));
    }
    ending.hours_to_repair = repaired_at.map(|at| at.since(began).as_secs_f64() / 3600.0);
    ending.suggestions = fleet.workspace.catalog.journal().suggestion_count(&Subject::Config)? as f64;
    Ok(ending)
}

fn solved_share(fault: &Fault, config: &ConfigVersion, random: &mut StdRng) -> f64 {
    let solved = (0..SESSIONS_TO_MEASURE).filter(|_| fault.session(config, config, random).is_solved);
    solved.count() as f64 / f64::from(SESSIONS_TO_MEASURE)
}
