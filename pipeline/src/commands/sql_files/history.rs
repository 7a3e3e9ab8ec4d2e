//! `backtest`, of views, monitors and metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use indicatif::ProgressIterator;
use rrsi_config::SqlKind;
use rrsi_control::audit::{
    MetricInRollout, MonitorEpisode, ViewAtTime, backtest_metric, backtest_monitor, backtest_view,
};
use rrsi_model::time::{DAY, Time};
use rrsi_store::catalog::Catalog;
use rrsi_support::encoding::clip;
use serde_json::{Value, json};

use super::Selection;
use crate::cli::Backtest;
use crate::output::counted;

/// Each is a query over history.
const MAX_TIMES: usize = 2000;

pub(super) fn backtest(selection: &Selection, arguments: &Backtest) -> Result<()> {
    let Selection { kind, context, folders } = selection;
    let config = &context.config;
    let mut runner = context.query_runner();
    let latest = Catalog::open_to_read(context.expect_data()?)?.snapshot()?;
    let since = arguments.since.map(Time::start_of);
    let every = Duration::from_mins(arguments.every.get().into());
    let times = || {
        times_between(since.unwrap_or(latest.now - DAY), latest.now, every).map(|times| times.into_iter().progress())
    };
    let mut found = BTreeMap::new();
    let mut text = String::new();
    for (name, checked) in folders.keys().zip(selection.check(folders.keys())?) {
        let empty_value = checked.map_err(|fault| anyhow!(fault))?.empty_value;
        let outcome = match kind {
            SqlKind::View => backtest_view(name, config, latest, times()?, &mut runner)
                .map(|all| report(&all, "time", describe_view)),
            SqlKind::Monitor => backtest_monitor(name, config, latest, times()?, &mut runner)
                .map(|all| report(&all, "alert", describe_alert)),
            _ => backtest_metric(name, empty_value, config, latest, since.unwrap_or_default(), &mut runner)
                .map(|all| report(&all, "rollout", describe_rollout)),
        };
        let (as_json, as_text) = outcome.map_err(|error| anyhow!("{}: {}", kind.path(name), error.problem))?;
        found.insert(name, as_json);
        text += &format!("{name}: {as_text}");
    }
    ensure!(!found.is_empty(), "there are no {kind} in the config folder");
    arguments.named.upkeep.format.print(&found, text.trim_end())
}

/// On round times, and then the last.
fn times_between(first: Time, last: Time, every: Duration) -> Result<Vec<Time>> {
    let round = std::iter::successors(Some(first.floor(every) + every), |time| Some(*time + every));
    let times = Vec::from_iter(round.take_while(|time| *time < last).take(MAX_TIMES).chain([last]));
    ensure!(times.len() <= MAX_TIMES, "that is more than {MAX_TIMES} times; raise --every, or give a later --since");
    Ok(times)
}

fn report<T: serde::Serialize>(all: &[T], noun: &str, describe: fn(&T) -> String) -> (Value, String) {
    let lines = String::from_iter(all.iter().map(|one| format!("  {}\n", describe(one))));
    (json!(all), format!("{}\n{lines}", counted(all.len() as u64, noun)))
}

fn describe_view(ViewAtTime { at, row_count, rows }: &ViewAtTime) -> String {
    let example = rows.first().map(|row| format!(", such as {}", clip(&json!(row).to_string(), 100)));
    format!("{at}  {}{}", counted(*row_count as u64, "row"), example.unwrap_or_default())
}

fn describe_alert(MonitorEpisode { subject, severity, raised_at, resolved_at, .. }: &MonitorEpisode) -> String {
    let end = resolved_at.map_or("now".into(), |time| time.to_string());
    format!("{raised_at} to {end}  {severity}: {subject}")
}

fn describe_rollout(
    MetricInRollout { suggestion_id, status, comparison, would_roll_back }: &MetricInRollout,
) -> String {
    let figures = comparison.map_or("too few sessions have a value".into(), |comparison| comparison.to_string());
    format!(
        "{suggestion_id}, {status}: {figures}{}",
        if *would_roll_back { "; this would have rolled it back" } else { "" }
    )
}
