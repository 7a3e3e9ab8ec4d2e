//! The progress bar. It draws on standard error, and only if that is a terminal.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use rrsi_model::pane::window::Period;
use rrsi_operators::live::Live;
use rrsi_runtime::Driver;
use rrsi_sources::ReadProgress;
use rrsi_support::encoding::clip;

use crate::output::{count, percent};

pub fn bar(driver: &Arc<Driver>) -> ProgressBar {
    // Weak, so that the bar's thread never keeps the writer's lock.
    let driver = Arc::downgrade(driver);
    let style = ProgressStyle::with_template("{spinner} {elapsed} {status}").expect("the template is valid");
    let style = style.with_key("status", move |_: &ProgressState, line: &mut dyn Write| {
        if let Some(driver) = driver.upgrade() {
            let views = driver.views().map(|live| status(&live)).unwrap_or_default();
            let _ = write!(line, "{}  {views}", share_read(&driver.reading.progress));
        }
    });
    let bar = ProgressBar::no_length().with_style(style);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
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
    let health = live.health();
    let of_the_day = health.iter().filter(|((_, period), _)| *period == Period::Day).map(|(_, row)| row);
    let (calls, failures) =
        of_the_day.fold((0, 0), |(calls, failures), row| (calls + row.steps, failures + row.failed_calls));
    if calls == 0 {
        return String::new();
    }
    format!("24 h: {} calls, {} failed", count(calls), percent(failures as f64 / calls as f64))
}

fn share_read(progress: &ReadProgress) -> String {
    let name = clip(progress.name.lock().rsplit('/').next().unwrap_or_default(), 24);
    match progress.total.load(Ordering::Relaxed) {
        0 => name,
        total => format!("{name} {:3}%", (100 * progress.done.load(Ordering::Relaxed) / total).min(100)),
    }
}
