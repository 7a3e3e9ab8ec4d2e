//! Keeps the number of files small while commits keep adding to it.

use std::time::Duration;

use rrsi_store::Writer;

use super::server::{Part, Server};
use crate::priority::Priority;

const EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(30);

pub fn run(server: &Server, history: &Writer) {
    Priority::Background.take();
    while !server.is_stopping() {
        // Twice the limit of one query, since a decision asks several under one snapshot.
        let longest_query = Duration::from_secs(2 * u64::from(server.site.borrow().config.harness.sql.seconds.get()));
        let outcome = if server.is_restoring() { Ok(false) } else { history.merge_files(longest_query) };
        server.note_problem(
            Part::Merging,
            outcome.as_ref().err().map(|error| format!("files are not being merged: {error}")),
        );
        match outcome {
            Ok(true) => {}
            Ok(false) => std::thread::sleep(EVERY),
            Err(_) => std::thread::sleep(RETRY_AFTER),
        }
    }
}
