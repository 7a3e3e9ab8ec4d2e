//! Control as two processes, so that a fault in reflection cannot delay a rollback.
//!
//! Each loop of a process has a thread, a catalog connection and a query runner of its own. A loop whose task keeps
//! failing is restarted here. A thread that hangs cannot be ended, so the process only reports that, and its supervisor
//! restarts it.

mod loops;
mod runner;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rrsi_config::{Config, ModelSettings};
use rrsi_decisions::query::Sql;
use rrsi_memory::models::Models;
use rrsi_model::named_enum;
use rrsi_store::folder::Folder;

use self::loops::{AnchorLoop, MonitorLoop};
use self::loops::{CollectorLoop, ControlLoop, DeliveryLoop, EmbedderLoop, JudgeLoop, ReflectionLoop, RequestLoop};
use self::runner::LoopRunner;
use crate::Result;

pub use self::runner::LoopStatus;

/// A process reports at least this often.
pub const REPORT_EVERY: Duration = Duration::from_secs(1);
/// Enough to end a regression suite. A loop in a long query has nothing to tidy.
const GRACE: Duration = Duration::from_secs(1);

named_enum! {
    pub enum ControlRole {
        /// Answers requests, starts and judges rollouts, and delivers alerts.
        Regulator = "regulator",
        /// Makes suggestions, raises alerts, and keeps memory.
        Reflector = "reflector",
    }
}

type StartSql = dyn Fn(&Arc<Config>) -> Box<dyn Sql + Send> + Send + Sync;
type StartModels = dyn Fn(&ModelSettings) -> Box<dyn Models> + Send + Sync;

/// What the loops of one process are made from.
pub struct Service {
    pub folder: Folder,
    pub config_folder: Option<PathBuf>,
    pub start_sql: Box<StartSql>,
    pub start_models: Box<StartModels>,
    /// It is asked with an anchor's SQL.
    pub is_built_in_anchor: fn(&str) -> bool,
}

impl Service {
    /// Runs until `configs` ends, always under the newest of them. The caller then ends the process.
    pub fn run(
        self,
        role: ControlRole,
        configs: &mpsc::Receiver<Arc<Config>>,
        report: impl Fn(&[LoopStatus]),
    ) -> Result<()> {
        let Ok(first) = configs.recv() else { return Ok(()) };
        let service = Arc::new(self);
        let loops: [(&str, Box<dyn ControlLoop>); 4] = match role {
            ControlRole::Regulator => [
                ("requests", Box::new(RequestLoop::new(service.config_folder.clone()))),
                ("judge", Box::<JudgeLoop>::default()),
                ("anchors", Box::new(AnchorLoop::new(service.is_built_in_anchor))),
                ("notifier", Box::<DeliveryLoop>::default()),
            ],
            ControlRole::Reflector => [
                ("reflection", Box::<ReflectionLoop>::default()),
                ("monitors", Box::<MonitorLoop>::default()),
                ("memory_collector", Box::<CollectorLoop>::default()),
                ("embedder", Box::new(EmbedderLoop::new(Arc::clone(&service)))),
            ],
        };
        let start = |(name, work)| LoopRunner::start(name, work, &service, &first);
        let mut runners = loops.into_iter().map(start).collect::<Result<Vec<_>>>()?;
        loop {
            match configs.recv_timeout(REPORT_EVERY) {
                Ok(config) => runners.iter_mut().for_each(|runner| runner.reconfigure(&config)),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            }
            report(&Vec::from_iter(runners.iter().map(LoopRunner::status)));
        }
        let threads = Vec::from_iter(runners.into_iter().map(LoopRunner::stop));
        let deadline = Instant::now() + GRACE;
        while threads.iter().any(|thread| !thread.is_finished()) && Instant::now() < deadline {
            std::thread::sleep(GRACE / 100);
        }
        Ok(())
    }
}
