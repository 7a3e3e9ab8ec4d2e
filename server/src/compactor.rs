//! Keeps the store's compactor at work.

use std::time::Duration;

use rrsi_store::Writer;
use rrsi_store::compaction::Compactor;
use rrsi_support::priority::Priority;

use crate::server::{Part, Server};

const EVERY: Duration = Duration::from_secs(2);

pub fn run(server: &Server, writer: &Writer) {
    Priority::Background.take();
    let mut compactor = Compactor::new(writer, &server.context().config.harness);
    while !server.is_stopping() {
        compactor.settings = server.context().config.harness.clone();
        let has_worked = !server.driver.is_restoring() && compactor.pass();
        let problems = compactor.problems();
        server.note_problem(
            Part::Compaction,
            problems.first().map(|problem| format!("compaction is delayed: {problem}")),
        );
        if !has_worked {
            std::thread::sleep(EVERY);
        }
    }
}
