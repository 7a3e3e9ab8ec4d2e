//! The child's side of a query runner: answers queries until its input ends.

use std::io::{self, Write};
use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::process::exit;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rrsi_model::config::{Config, SqlLimits};
use rrsi_model::query::{Query, QueryError};
use rrsi_store::folder::Folder;
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::export::FileType;
use crate::fault::describe;

pub const OUT_OF_MEMORY: i32 = 70;
pub const OUT_OF_TIME: i32 = 71;
const WATCH_EVERY: Duration = Duration::from_millis(10);
/// Planning recurses over the query, in unoptimized code. Untouched stack costs nothing.
const STACK_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub folder: Folder,
    pub config: Arc<Config>,
    pub spill: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Rows(Box<Query>),
    CheckAnchor(Box<Query>),
    Export(Box<Query>, PathBuf, FileType),
}

pub fn serve_queries() -> io::Result<()> {
    let server = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)?;
    server.join().map_err(|_| io::Error::other("the query panicked"))?
}

fn serve() -> io::Result<()> {
    let mut lines = io::stdin().lines();
    let setup: Setup = serde_json::from_str(&lines.next().ok_or(io::ErrorKind::UnexpectedEof)??)?;
    let (limits, parent) = (setup.config.harness.sql, parent_id());
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
    let spill = setup.spill.clone();
    let engine = Engine::new(setup).map_err(|error| describe(&error));
    for line in lines {
        let (running, ended) = mpsc::channel::<()>();
        std::thread::spawn(move || watch(&ended, limits, parent));
        let request = serde_json::from_str::<Request>(&line?).map_err(QueryError::new);
        let reply = request.and_then(|request| {
            let engine = engine.as_ref().map_err(Clone::clone)?;
            let outcome = match request {
                Request::Rows(query) => runtime.block_on(engine.answer(&query)),
                Request::CheckAnchor(query) => runtime.block_on(engine.check_anchor(&query)),
                Request::Export(query, path, file_type) => runtime.block_on(engine.export(&query, &path, file_type)),
            };
            outcome.map_err(|error| describe(&error))
        });
        drop(running);
        let mut output = io::BufWriter::new(io::stdout().lock());
        serde_json::to_writer(&mut output, &reply)?;
        writeln!(output)?;
        output.flush()?;
    }
    // The parent would, unless it was killed.
    drop(std::fs::remove_dir_all(spill));
    Ok(())
}

/// DataFusion's own accounting misses some allocations, so the whole process is measured.
fn watch(ended: &Receiver<()>, limits: SqlLimits, parent: u32) {
    let deadline = Instant::now() + Duration::from_secs(limits.seconds.get().into());
    let max_bytes = (limits.memory_mib.get() as usize) << 20;
    while ended.recv_timeout(WATCH_EVERY) == Err(RecvTimeoutError::Timeout) {
        if memory_stats::memory_stats().is_some_and(|usage| usage.physical_mem > max_bytes) {
            exit(OUT_OF_MEMORY);
        }
        if Instant::now() > deadline || parent_id() != parent {
            exit(OUT_OF_TIME);
        }
    }
}
