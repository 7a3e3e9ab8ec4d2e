//! The metrics of the regulator and of rollouts. They come from the journal, so a restart does not reset them.

use rrsi_config::{Budget, Config};
use rrsi_decisions::alert::AlertKind;
use rrsi_decisions::decision::Outcome;
use rrsi_judge::rollout::RolloutStatus;
use rrsi_store::catalog::figures::{Counts, Figures};

use super::page::{Family, Page};

const SAFETY_ANCHOR: &str = "safety";

fn by_name(family: &mut Family, label: &str, all: impl Iterator<Item = &'static str>, counts: &Counts) {
    all.for_each(|name| family.add(&[(label, name)], 0.0));
    counts.iter().for_each(|([name, _], count)| family.add(&[(label, name)], *count as f64));
}

pub fn decisions(page: &mut Page, figures: &Figures, config: &Config) {
    let outcomes = || Outcome::ALL.iter().map(|outcome| outcome.name());
    by_name(page.counter("decisions", "Decisions on suggestions."), "decision", outcomes(), &figures.decisions);
    let statuses = RolloutStatus::ALL.iter().map(|status| status.name());
    by_name(
        page.gauge("rollouts", "Rollouts, by the status that they have now."),
        "status",
        statuses,
        &figures.rollouts,
    );
    let kinds = AlertKind::ALL.iter().map(|kind| kind.name());
    by_name(page.counter("alerts", "Alerts that rrsi has raised."), "kind", kinds, &figures.alerts);

    let unused = config.active_anchors().flat_map(|(anchor, _)| outcomes().map(move |outcome| (anchor, outcome, 0)));
    let verdicts = Vec::from_iter(
        figures.verdicts.iter().map(|([anchor, outcome], count)| (&**anchor, &**outcome, *count)).chain(unused),
    );
    let of_anchors = page.counter("regulator_verdicts", "Verdicts of each anchor, at every stage.");
    verdicts.iter().for_each(|(anchor, outcome, count)| {
        of_anchors.add(&[("anchor", anchor), ("outcome", outcome)], *count as f64)
    });

    let checks = page
        .counter("regulator_safety_check", "Verdicts of the safety anchor, by whether the suggestion could go ahead.");
    ["passed", "blocked"].into_iter().for_each(|result| checks.add(&[("result", result)], 0.0));
    for (_, outcome, count) in verdicts.iter().filter(|(anchor, ..)| *anchor == SAFETY_ANCHOR) {
        let result = if Outcome::from_name(outcome).is_some_and(Outcome::goes_ahead) { "passed" } else { "blocked" };
        checks.add(&[("result", result)], *count as f64);
    }
}

pub fn budgets(page: &mut Page, figures: &Figures, config: &Config) {
    let spent = page.gauge("budget_spent_dollars", "What has been booked against a budget in this UTC day.");
    Budget::ALL.iter().for_each(|budget| spent.add(&[("budget", budget.name())], 0.0));
    figures.spent_today.iter().for_each(|(budget, cost)| spent.add(&[("budget", budget)], cost.dollars()));
    let budgets = &config.regularization.budget;
    let limit = page.gauge("budget_limit_dollars", "A day's budget, before the load scales it.");
    limit.add(&[("budget", Budget::Optimization.name())], budgets.optimization_usd.0);
    limit.add(&[("budget", Budget::Defense.name())], budgets.defense_usd.0);
}
