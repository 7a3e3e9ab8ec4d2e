//! Keeps a dataflow running. A new config or baseline gets a new one, which starts from the
//! last commit as after a restart, while sources and senders wait in the queue.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;
use rrsi_operators::Clock;
use rrsi_operators::dataflow::Dataflow;
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;

use super::Server;

pub fn run(server: &Server, history: &Arc<Writer>, workers: NonZeroUsize) -> Result<()> {
    server.intake.clear_interruption();
    loop {
        let site = server.site();
        let dataflow = Dataflow {
            history: Arc::clone(history),
            config: site.config,
            classifier: Arc::clone(&server.classifier),
            resets: Catalog::open_to_read(&site.folder)?.baseline_resets(i64::MAX)?,
            clock: Clock::Wall,
            intake: Arc::clone(&server.intake),
            live: server.new_views(),
            workers,
        };
        dataflow.run()?;
        if !server.intake.clear_interruption() {
            return Ok(());
        }
    }
}
