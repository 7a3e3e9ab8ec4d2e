//! The progress bar. It draws on standard error, and only if that is a terminal.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use rrsi_model::pane::window::Period;
use rrsi_operators::live::Live;

use crate::output::{clip, count, percent};

const TEMPLATE: &str = "{spinner} {prefix} {bar:24} {share} {elapsed}  {live}";

pub fn bar(live: Arc<Live>) -> ProgressBar {
    let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
    let style = style.with_key("live", move |_: &ProgressState, line: &mut dyn Write| {
        let _ = line.write_str(&status(&live));
    });
    let style = style.with_key("share", |state: &ProgressState, line: &mut dyn Write| {
        if state.len().is_some() {
            let _ = write!(line, "{:3.0}%", 100.0 * state.fraction());
        }
    });
    let bar = ProgressBar::no_length().with_style(style);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// `length` is in whatever unit the source then counts in.
pub fn begin(bar: &ProgressBar, name: &str, length: Option<u64>) {
    bar.set_prefix(clip(name.rsplit('/').next().unwrap_or(name), 24));
    bar.set_position(0);
    match length {
        Some(length) => bar.set_length(length),
        None => bar.unset_length(),
    }
}

/// For a command on the store. It is told the bytes done and due.
pub fn of_bytes() -> impl FnMut(i64, i64) {
    let style =
        ProgressStyle::with_template("{bar:24} {bytes} of {total_bytes} {elapsed}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    move |done, due| {
        bar.set_length(due as u64);
        bar.set_position(done as u64);
    }
}

fn status(live: &Live) -> String {
    let health = live.health.lock();
    let of_the_day = health.iter().filter(|((_, period), _)| *period == Period::Day).map(|(_, row)| row);
    let (calls, failures) =
        of_the_day.fold((0, 0), |(calls, failures), row| (calls + row.steps, failures + row.failed_calls()));
    if calls == 0 {
        return String::new();
    }
    format!("24 h: {} calls, {} failed", count(calls), percent(failures as f64 / calls as f64))
}
