//! Keeps a dataflow running. A new config, baseline or set of processes gets a new one, which
//! starts from the last commit as after a restart, while senders wait in the queue.
//!
//! While the disk is at its reserve or storage fails, none runs. Config is still served.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use rrsi_model::intake::Mark;
use rrsi_model::time::Time;
use rrsi_operators::dataflow::Dataflow;
use rrsi_operators::live::Live;
use rrsi_operators::{Clock, DataflowError};
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;

use super::server::{Part, Server};
use crate::priority::Priority;
use crate::reserve::LOOK_EVERY;
use crate::site::Site;
use crate::source::{Followers, Source};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A fault is taken to be over once a dataflow has run for this long, even if it had nothing to commit.
const PROVEN_AFTER: Duration = Duration::from_secs(60);

pub fn run(
    server: &Server,
    writer: &Arc<Writer>,
    workers: NonZeroUsize,
    mut positions: BTreeMap<String, Mark>,
) -> Result<()> {
    Priority::Dataflow.take();
    server.intake.clear_interruption();
    let mut wait = FIRST_WAIT;
    while await_space(server, writer) {
        let (site, live, began) = (server.site(), server.new_views(), Instant::now());
        let (outcome, shortage) = std::thread::scope(|scope| {
            let running = scope.spawn(|| {
                site.watching_reserve(
                    || server.intake.interrupt(),
                    || run_one(server, &site, writer, workers, &live, &positions),
                )
            });
            while !running.is_finished() && server.problems.lock().contains_key(&Part::Intake) {
                if has_committed(&live) || (live.is_restored.load(Ordering::Acquire) && began.elapsed() > PROVEN_AFTER)
                {
                    server.note_problem(Part::Intake, None);
                }
                std::thread::sleep(LOOK_EVERY);
            }
            running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        live.committed.lock().move_on(&mut positions);
        // The next round may deal the partitions differently.
        if outcome.is_err() || server.cluster.is_some() {
            *server.followers.lock() = None;
            server.intake.rewind();
            server.cluster.iter().for_each(|cluster| drop(cluster.end()));
        }
        let was_interrupted = server.intake.clear_interruption() || shortage.is_some();
        match outcome {
            Ok(()) if !was_interrupted => break,
            Ok(()) | Err(DataflowError::Lost) => {}
            // What came from a pipe cannot be read again, so its writer must learn of it.
            Err(DataflowError::History(error)) if !server.sources.iter().any(Source::is_pipe) => {
                wait = if has_committed(&live) { FIRST_WAIT } else { (2 * wait).min(LONGEST_WAIT) };
                let until = Instant::now() + wait;
                pause(server, writer, &error, || Instant::now() < until);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn run_one(
    server: &Server,
    site: &Site,
    writer: &Arc<Writer>,
    workers: NonZeroUsize,
    live: &Arc<Live>,
    positions: &BTreeMap<String, Mark>,
) -> Result<(), DataflowError> {
    let prepare = || -> Result<_> {
        site.folder.take_ballast()?;
        let mut dataflow = Dataflow {
            access: writer.access(Some(Time::now()))?,
            config: Arc::clone(&site.config),
            classifier: Arc::clone(&server.classifier),
            trials: Arc::clone(&server.trials),
            resets: Catalog::open_to_read(&site.folder)?.baseline_resets(i64::MAX)?,
            clock: Clock::Wall,
            intake: Arc::clone(&server.intake),
            live: Arc::clone(live),
            network: Arc::default(),
            workers,
        };
        server.cluster.iter().try_for_each(|cluster| cluster.begin(&mut dataflow, &server.sources, positions))?;
        Ok(dataflow)
    };
    let dataflow = prepare().map_err(|error| DataflowError::History(error.into()))?;
    let sources = Vec::from_iter(server.sources.iter().cloned().enumerate());
    server.followers.lock().get_or_insert_with(|| Followers::start(&sources, site, &dataflow, positions));
    dataflow.run()
}

fn has_committed(live: &Live) -> bool {
    !live.committed.lock().tallies.is_empty()
}

/// False if `serve` stops first.
fn await_space(server: &Server, writer: &Writer) -> bool {
    let Err(shortage) = server.site().check_reserve() else { return !server.is_paused() };
    pause(server, writer, &shortage, || server.site().check_reserve().is_err());
    server.note_problem(Part::Intake, None);
    !server.is_paused()
}

/// It stays paused if `serve` stops meanwhile.
fn pause(server: &Server, writer: &Writer, cause: &impl std::fmt::Display, goes_on: impl Fn() -> bool) {
    server.set_paused(true);
    server.note_problem(Part::Intake, Some(format!("no steps are taken: {cause}")));
    // They may be what fills the disk. If this fails, a later sweep finds them.
    drop(writer.discard_drafts());
    while goes_on() && !server.is_stopping() {
        server.intake.dismiss_senders();
        std::thread::sleep(LOOK_EVERY);
    }
    server.intake.dismiss_senders();
    server.set_paused(server.is_stopping());
}
