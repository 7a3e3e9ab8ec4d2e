//! The child's side of a query runner: answers queries until its input ends.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rrsi_config::SqlKind;
use rrsi_config::{Config, SqlLimits};
use rrsi_decisions::query::{Query, QueryError};
use rrsi_store::folder::Folder;
use rrsi_support::child::{self, Watchdog};
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::export::FileType;
use crate::fault::describe;
use crate::session::STACK_BYTES;

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub folder: Folder,
    pub config: Arc<Config>,
    pub spill: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum QueryRequest {
    Rows(Box<Query>),
    /// The query has the SQL of the file of this kind and name.
    Check(SqlKind, String, Box<Query>),
    Export(Box<Query>, PathBuf, FileType),
}

pub fn serve_queries() -> io::Result<()> {
    let server = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)?;
    server.join().map_err(|_| io::Error::other("the query panicked"))?
}

fn serve() -> io::Result<()> {
    let runtime = &tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
    let mut spill = PathBuf::new();
    let served = child::serve(|setup: Setup| {
        let SqlLimits { seconds, memory_mib, .. } = setup.config.harness.sql;
        let watchdog = Watchdog::start(Duration::from_secs(seconds.get().into()), (memory_mib.get() as usize) << 20);
        spill.clone_from(&setup.spill);
        let engine = Engine::new(setup.folder, setup.config, &setup.spill).map_err(|error| describe(&error));
        Ok(move |request: serde_json::Result<QueryRequest>| {
            let engine = engine.as_ref().map_err(Clone::clone)?;
            let request = request.map_err(QueryError::new)?;
            let outcome = watchdog.watch(|| match request {
                QueryRequest::Rows(query) => runtime.block_on(engine.answer(&query)),
                QueryRequest::Check(kind, name, query) => runtime.block_on(engine.check(kind, &name, &query)),
                QueryRequest::Export(query, path, file_type) => {
                    runtime.block_on(engine.export(&query, &path, file_type))
                }
            });
            outcome.map_err(|error| describe(&error))
        })
    });
    // The parent would, unless it was killed.
    drop(std::fs::remove_dir_all(spill));
    served
}
