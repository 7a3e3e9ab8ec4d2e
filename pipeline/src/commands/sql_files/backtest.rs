//! `rrsi anchors backtest`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use rrsi_config::Switch;
use rrsi_control::audit::{self, Difference, Effect};
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use rrsi_support::encoding::clip;

use super::Selection;
use crate::cli::Backtest;
use crate::output::counted;

pub(super) fn backtest(selection: &Selection, Backtest { named, since, .. }: &Backtest) -> Result<()> {
    let context = &selection.context;
    let is_all = named.names.is_empty();
    let catalog = Catalog::open_to_read(context.expect_data()?)?;
    let faults = selection
        .faults(selection.folders.keys().filter(|name| !is_all || context.config.switch_of(name) != Switch::Off))?;
    ensure!(faults.is_empty(), "{}", faults.join("\n"));

    let only = BTreeSet::from_iter(selection.folders.keys().filter(|_| !is_all).cloned());
    let since = since.map_or(Time::MIN, Time::start_of);
    let bar = ProgressBar::no_length();
    let show_progress = |done: usize, all: usize| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    };
    let found = audit::backtest(
        &catalog,
        &context.config,
        &only,
        since,
        |config| context.query_runner_under(config),
        show_progress,
    )?;
    bar.finish_and_clear();

    let mut text = format!(
        "{} of {} would have been decided otherwise.\n",
        found.changed.len(),
        counted(found.suggestions as u64, "suggestion")
    );
    for effect in Effect::ALL {
        let alike = Vec::from_iter(found.changed.iter().filter(|difference| difference.effect == *effect));
        if !alike.is_empty() {
            text += &format!(
                "\n{}: {}\n{}",
                heading(*effect),
                alike.len(),
                String::from_iter(alike.into_iter().map(describe))
            );
        }
    }
    text.extend(found.failures.iter().map(|failure| format!("\n{failure}")));
    named.upkeep.format.print(&found, &text)?;
    ensure!(found.failures.is_empty(), "an anchor failed on past data, which would have held those suggestions");
    Ok(())
}

fn heading(effect: Effect) -> &'static str {
    match effect {
        Effect::StopsHarm => "Stopped or put off, and they were rolled back",
        Effect::StopsGain => "Stopped or put off, though they were promoted",
        Effect::StopsUnproven => "Stopped or put off, and they were never proven either way",
        Effect::LetsThrough => "Let through",
        Effect::Other => "Otherwise changed",
    }
}

fn describe(difference: &Difference) -> String {
    let Difference { id, stage, agent, target_module, changes, was, would_be, reason, status, result, .. } = difference;
    let what = clip(&format!("{agent}/{target_module}: {changes}"), 100);
    let day = difference.decided_at.utc().date_naive();
    let turned_out = status.zip(result.as_ref()).map(|(status, result)| format!("{status}, {}", clip(result, 200)));
    format!(
        "  {id} {what}\n     at its {stage} on {day}: {was} → {would_be}; {}\n     it turned out: {}\n",
        clip(reason, 300),
        turned_out.as_deref().unwrap_or("never tried")
    )
}
