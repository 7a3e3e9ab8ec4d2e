//! Keeps a dataflow running. A new config, baseline or set of processes gets a new one, which
//! starts from the last commit as after a restart, while senders wait in the queue.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;
use rrsi_model::intake::Mark;
use rrsi_model::time::Time;
use rrsi_operators::dataflow::Dataflow;
use rrsi_operators::{Clock, DataflowError};
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;

use super::Server;
use crate::priority::Priority;
use crate::source::Followers;

pub fn run(
    server: &Server,
    writer: &Arc<Writer>,
    workers: NonZeroUsize,
    mut positions: BTreeMap<String, Mark>,
) -> Result<()> {
    let sources = Vec::from_iter(server.sources.iter().cloned().enumerate());
    Priority::Dataflow.take();
    server.intake.clear_interruption();
    loop {
        let (site, live) = (server.site(), server.new_views());
        let mut dataflow = Dataflow {
            access: writer.access(Some(Time::now()))?,
            config: Arc::clone(&site.config),
            classifier: Arc::clone(&server.classifier),
            resets: Catalog::open_to_read(&site.folder)?.baseline_resets(i64::MAX)?,
            clock: Clock::Wall,
            intake: Arc::clone(&server.intake),
            live: Arc::clone(&live),
            network: Arc::default(),
            workers,
        };
        if let Some(cluster) = &server.cluster {
            cluster.begin(&mut dataflow, &server.sources, &positions)?;
        }
        server.followers.lock().get_or_insert_with(|| Followers::start(&sources, &site, &dataflow, &positions));

        let is_lost = match dataflow.run() {
            Err(DataflowError::Lost) => true,
            outcome => outcome.map(|()| false)?,
        };
        // The next round may deal the partitions differently.
        if let Some(cluster) = &server.cluster {
            *server.followers.lock() = None;
            server.intake.rewind();
            live.committed.lock().move_on(&mut positions);
            cluster.end();
        }
        if !server.intake.clear_interruption() && !is_lost {
            return Ok(());
        }
    }
}
