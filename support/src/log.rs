//! The log of a process that keeps running. It goes to standard error, as text or as JSON.

use std::cell::Cell;
use std::fmt;
use std::sync::OnceLock;

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

use crate::encoding::{printable, printable_lines};

#[derive(Clone, Copy)]
pub struct Settings {
    pub is_json: bool,
    pub level: LevelFilter,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

pub fn configure(settings: Settings) {
    SETTINGS.get_or_init(|| settings);
}

pub fn settings() -> Settings {
    SETTINGS.get().copied().unwrap_or(Settings { is_json: false, level: LevelFilter::INFO })
}

/// A message has all that a person needs, so a line of text leaves out the fields unless the level is debug.
/// Both quote logs and proposers, who must not be able to forge a line or steer a terminal.
fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let value = printable(&format!("{value:?}"));
    match field.name() {
        "message" => line.write_str(&value),
        name if settings().level >= LevelFilter::DEBUG => write!(line, " {name}={value}"),
        _ => Ok(()),
    }
}

/// Only the first call does anything.
pub fn start() {
    let Settings { is_json, level } = settings();
    // The debug lines of libraries may quote requests with their credentials.
    let filter = Targets::new().with_target("rrsi", level).with_default(level.min(LevelFilter::INFO));
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let log = log.with_max_level(level);
    let _ = match is_json {
        true => log.json().flatten_event(true).finish().with(filter).try_init(),
        false => log.fmt_fields(debug_fn(write_field)).finish().with(filter).try_init(),
    };
}

/// The error that ends a command.
pub fn last_error(error: &anyhow::Error) {
    if settings().is_json {
        start();
        tracing::error!("{error:#}");
    } else {
        eprintln!("error: {}", printable_lines(&format!("{error:#}")));
    }
}

thread_local! {
    static IS_PANIC_CAUGHT: Cell<bool> = const { Cell::new(false) };
}

/// Turns a panic of `work` into its message, and the process goes on. `work` must leave nothing shared half changed.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let was_caught = IS_PANIC_CAUGHT.replace(true);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    IS_PANIC_CAUGHT.set(was_caught);
    outcome.map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        message.unwrap_or("it panicked").to_owned()
    })
}

/// A thread that died would leave the others looking healthy.
pub fn end_process_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if IS_PANIC_CAUGHT.get() {
            return;
        }
        if settings().is_json {
            tracing::error!("{panic}")
        } else {
            report(panic)
        }
        std::process::exit(1);
    }));
}
