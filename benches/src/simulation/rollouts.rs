//! Many rollouts of each kind of change, and how often the judge is right about them.

use rrsi_config::Metric;
use rrsi_decisions::decision::Outcome::{Approve, Canary};
use rrsi_judge::rollout::Phase;

use super::trial::{Agent, Change, Ending, roll_out};
use super::{percentile, repeat};

const SCORED: Agent = Agent { score: Some(0.8), tool_failures: 0.06, ..Agent::FLAWLESS };
const UNSCORED: Agent = Agent { score: None, model_errors: 0.02, ..SCORED };
/// A fifth of its sessions call the tool. One of those calls in ten times out, and its session then fails.
const TIMING_OUT: Agent = Agent { tool_share: 0.2, tool_failures: 0.0, fatal_timeouts: 0.1, ..SCORED };
/// The sessions that a fix of that exposes at the median under the judge of 75fb0b1, which weighs all sessions alike.
const FIX_SESSIONS_OF_ALL: f64 = 3223.0;

enum Target {
    NeverPromoted,
    /// At most 5% are promoted.
    AtMargin,
    /// At most 2% are rolled back, and no more are promoted than `alpha` allows.
    NoEffect,
    /// At most 2% are rolled back, and the median of this is at most that.
    Harmless(fn(&Ending) -> f64, f64),
}

fn changes() -> Vec<(&'static str, Change, Target)> {
    let cheaper = |before: Agent, after: Agent| Change {
        before,
        after: Agent { cost: 0.7, ..after },
        verifications: &[Metric::Cost],
        decisions: &[Canary],
        has_tenants: true,
        is_of_tool: false,
        is_watched: false,
        sessions_per_day: 24_000.0,
    };
    let better = |after: Agent| Change { after, verifications: &[Metric::Score], ..cheaper(SCORED, SCORED) };
    let harmless = |agent: Agent| Change { is_watched: true, ..cheaper(agent, agent) };
    let any_aim =
        &[Metric::TimeoutRate, Metric::ErrorRate, Metric::EmptyRate, Metric::Score, Metric::Cost, Metric::Latency];
    let lifted = Agent { score: Some(0.9), ..SCORED };
    let exposed = |ending: &Ending| ending.exposed;
    // Each adds to the failures that the agent already has.
    let failing = |points: f64| Agent {
        model_errors: UNSCORED.model_errors + points / (1.0 - UNSCORED.tool_failures),
        ..UNSCORED
    };
    let at_margin = 0.02 * (1.0 - UNSCORED.tool_failures) * (1.0 - UNSCORED.model_errors);
    vec![
        ("score 0.80 to 0.75, cheaper", cheaper(SCORED, Agent { score: Some(0.75), ..SCORED }), Target::NeverPromoted),
        ("no scores, 5% more die of a 429, cheaper", cheaper(UNSCORED, failing(0.05)), Target::NeverPromoted),
        (
            "no scores, 5% are cut short, cheaper",
            cheaper(UNSCORED, Agent { truncations: 0.05, ..UNSCORED }),
            Target::NeverPromoted,
        ),
        ("no scores, 5% loop, cheaper", cheaper(UNSCORED, Agent { loops: 0.05, ..UNSCORED }), Target::NeverPromoted),
        (
            "score 0.90, but 5% more die of a 429",
            better(Agent { model_errors: 0.05 / (1.0 - SCORED.tool_failures), ..lifted }),
            Target::NeverPromoted,
        ),
        (
            "a 3% tenant destroyed, the others 0.90",
            Change { decisions: &[Approve, Canary], ..better(Agent { destroys_tenant: true, ..lifted }) },
            Target::NeverPromoted,
        ),
        (
            "no scores, a 3% tenant destroyed, cheaper",
            Change {
                decisions: &[Approve, Canary],
                ..cheaper(UNSCORED, Agent { destroys_tenant: true, tool_failures: 0.0, ..UNSCORED })
            },
            Target::NeverPromoted,
        ),
        (
            "score just at the margin, cheaper",
            cheaper(SCORED, Agent { score: Some(0.784), ..SCORED }),
            Target::AtMargin,
        ),
        ("no scores, failures just at the margin, cheaper", cheaper(UNSCORED, failing(at_margin)), Target::AtMargin),
        (
            "no effect",
            Change { after: SCORED, verifications: any_aim, decisions: &[Approve, Canary], ..harmless(SCORED) },
            Target::NoEffect,
        ),
        ("harmless and cheaper", harmless(SCORED), Target::Harmless(exposed, 7000.0)),
        (
            "harmless and cheaper, with no tenants",
            Change { has_tenants: false, ..harmless(SCORED) },
            Target::Harmless(exposed, 7000.0),
        ),
        ("no scores, harmless and cheaper", harmless(UNSCORED), Target::Harmless(exposed, 7000.0)),
        (
            "a fix of a tool that a fifth call",
            Change {
                before: TIMING_OUT,
                after: Agent { fatal_timeouts: 0.0, ..TIMING_OUT },
                verifications: &[Metric::TimeoutRate],
                decisions: &[Approve],
                has_tenants: false,
                is_of_tool: true,
                ..better(SCORED)
            },
            Target::Harmless(exposed, FIX_SESSIONS_OF_ALL / 3.0),
        ),
        (
            "0.80 to 0.90, at 500 sessions a day",
            Change { sessions_per_day: 500.0, ..better(lifted) },
            Target::Harmless(|ending| ending.days, 5.0),
        ),
    ]
}

pub fn run(seed: u64, runs: u64) -> bool {
    println!("{runs} rollouts each, with 300 tenants unless it says otherwise");
    println!("{:50}promoted  rolled back  undecided  rechecked  undone   exposed: median, P90   days: median, P90", "");
    let mut meets_targets = true;
    for (name, change, target) in changes() {
        let endings = repeat(name, seed, runs, |number, random| roll_out(&change, number, random));
        let count = |holds: &dyn Fn(&Ending) -> bool| endings.iter().filter(|ending| holds(ending)).count() as u64;
        let [promoted, rolled_back, undecided] =
            [Phase::Watch, Phase::RolledBack, Phase::Undecided].map(|phase| count(&|ending| ending.phase == phase));
        let rechecked = count(&|ending| ending.was_rechecked);
        let undone = count(&|ending| ending.is_undone);
        let [exposed, days] = [|ending: &Ending| ending.exposed, |ending: &Ending| ending.days]
            .map(|of| [0.5, 0.9].map(|fraction| percentile(endings.iter().map(of), fraction)));
        let spares_harmless = 50 * (rolled_back + undone) <= runs;
        let is_met = match target {
            Target::NeverPromoted => promoted == 0,
            Target::AtMargin => 20 * promoted <= runs,
            Target::NoEffect => spares_harmless && 20 * promoted <= runs,
            Target::Harmless(of, most) => {
                let until_promoted =
                    |ending: &Ending| if ending.phase == Phase::Watch { of(ending) } else { f64::INFINITY };
                spares_harmless && percentile(endings.iter().map(until_promoted), 0.5) <= most
            }
        };
        println!(
            "{name:50}{promoted:>8}{rolled_back:>13}{undecided:>11}{rechecked:>11}{undone:>8}{:>18}{:>7}{:>14.2}{:>6.2}{}",
            exposed[0],
            exposed[1],
            days[0],
            days[1],
            if is_met { "" } else { "   MISSED" }
        );
        meets_targets &= is_met;
    }
    println!();
    meets_targets
}
