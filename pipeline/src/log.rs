//! The log of a process that keeps running. It goes to standard error.

use std::fmt;

use tracing::field::Field;
use tracing_subscriber::fmt::format::{Writer, debug_fn};

use crate::output::printable;

/// Messages quote logs and proposers, who must not be able to forge a line or steer a terminal.
pub fn start() {
    let as_text =
        |line: &mut Writer<'_>, _: &Field, value: &dyn fmt::Debug| line.write_str(&printable(&format!("{value:?}")));
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .fmt_fields(debug_fn(as_text))
        .init();
}

/// A thread that died would leave the others looking healthy.
pub fn end_process_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
}
