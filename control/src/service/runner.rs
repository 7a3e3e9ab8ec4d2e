//! Runs one loop on its thread, and knows whether it hangs or keeps failing.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rrsi_config::Config;
use rrsi_decisions::query::{Answer, Query, QueryError, Sql};
use rrsi_store::Workspace;
use rrsi_store::catalog::Catalog;
use rrsi_support::backoff::Backoff;
use rrsi_support::heartbeat::Heartbeat;
use serde::{Deserialize, Serialize};

use super::Service;
use super::loops::{ControlLoop, Failures};
use crate::Result;

const LONGEST_RESTART_WAIT: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LoopStatus {
    pub name: String,
    pub has_finished_a_round: bool,
    /// For how many seconds it has made no progress, once that is past its limit.
    pub hung_seconds: Option<u64>,
    /// The error of a task that keeps failing.
    pub failure: Option<String>,
    pub restarts: u64,
}

pub struct LoopRunner {
    configs: mpsc::Sender<Arc<Config>>,
    status: Arc<Mutex<LoopStatus>>,
    heartbeat: Heartbeat,
    longest_step: Duration,
    config: Arc<Config>,
    thread: JoinHandle<()>,
}

/// A round may have any number of queries, so each answer counts as progress.
struct BeatingSql(Box<dyn Sql + Send>, Heartbeat);

impl Sql for BeatingSql {
    fn ask(&mut self, query: &Query) -> std::result::Result<Answer, QueryError> {
        let answer = self.0.ask(query);
        self.1.beat();
        answer
    }
}

impl LoopRunner {
    pub fn start(name: &str, work: Box<dyn ControlLoop>, service: &Arc<Service>, config: &Arc<Config>) -> Result<Self> {
        let (configs, new_configs) = mpsc::channel();
        let status = Arc::new(Mutex::new(LoopStatus { name: name.into(), ..LoopStatus::default() }));
        let heartbeat = Heartbeat::default();
        let sql = BeatingSql((service.start_sql)(config), heartbeat.clone());
        let workspace = Workspace::new(Arc::clone(config), Catalog::open(&service.folder)?, sql);
        let workspace = Workspace { heartbeat: heartbeat.clone(), ..workspace };
        let longest_step = work.longest_step();
        let mut running = RunningLoop { work, workspace, service: Arc::clone(service), status: Arc::clone(&status) };
        let thread = std::thread::spawn(move || running.repeat(&new_configs));
        Ok(Self { configs, status, heartbeat, longest_step, config: Arc::clone(config), thread })
    }

    pub fn reconfigure(&mut self, config: &Arc<Config>) {
        self.config = Arc::clone(config);
        // The thread is gone only if it has panicked, which ends the process.
        drop(self.configs.send(Arc::clone(config)));
    }

    pub fn status(&self) -> LoopStatus {
        let silence = self.heartbeat.silence();
        let longest_query = Duration::from_secs(self.config.harness.sql.seconds.get().into());
        let hung_seconds = (silence > longest_query + self.longest_step).then_some(silence.as_secs());
        LoopStatus { hung_seconds, ..self.status.lock().clone() }
    }

    /// The thread ends after its round.
    pub fn stop(self) -> JoinHandle<()> {
        self.thread
    }
}

struct RunningLoop {
    work: Box<dyn ControlLoop>,
    workspace: Workspace,
    service: Arc<Service>,
    status: Arc<Mutex<LoopStatus>>,
}

impl RunningLoop {
    /// Rounds go on between restarts, since the loop's other tasks may still work.
    fn repeat(&mut self, new_configs: &Receiver<Arc<Config>>) {
        let name = self.status.lock().name.clone();
        let mut failures = Failures::default();
        let mut backoff = Backoff::up_to(LONGEST_RESTART_WAIT);
        let mut next_restart = Instant::now();
        self.workspace.heartbeat.beat();
        loop {
            let began = Instant::now();
            let pause = self.work.round(&mut self.workspace, &mut failures);
            tracing::trace!(control_loop = name, seconds = began.elapsed().as_secs_f64(), "a round has ended");
            let failure = failures.lasting();
            if failure.is_none() {
                backoff.reset();
            } else if Instant::now() >= next_restart {
                tracing::debug!(control_loop = name, "restarting a loop that keeps failing");
                self.restart(Arc::clone(&self.workspace.config));
                self.status.lock().restarts += 1;
                next_restart = Instant::now() + backoff.next_wait();
            }
            {
                let mut status = self.status.lock();
                status.has_finished_a_round = true;
                status.failure = failure;
            }
            match self.workspace.heartbeat.while_waiting(|| new_configs.recv_timeout(pause)) {
                Ok(config) => {
                    self.restart(new_configs.try_iter().last().unwrap_or(config));
                    failures = Failures::default();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// With a new query runner, a new connection if the catalog can be opened, and none of its caches.
    fn restart(&mut self, config: Arc<Config>) {
        let workspace = &mut self.workspace;
        self.work.reset(&workspace.config, &config);
        workspace.sql = Box::new(BeatingSql((self.service.start_sql)(&config), workspace.heartbeat.clone()));
        workspace.config = config;
        if let Ok(catalog) = Catalog::open(&self.service.folder) {
            workspace.catalog = catalog;
        }
    }
}

#[cfg(test)]
mod tests {
    use rrsi_store::folder::Folder;

    use super::*;

    /// Each round waits for a word from the test.
    struct Stuck(Receiver<()>);

    impl ControlLoop for Stuck {
        fn round(&mut self, _: &mut Workspace, _: &mut Failures) -> Duration {
            _ = self.0.recv();
            Duration::from_hours(1)
        }

        fn reset(&mut self, _: &Config, _: &Config) {}

        fn longest_step(&self) -> Duration {
            Duration::ZERO
        }
    }

    struct NoSql;

    impl Sql for NoSql {
        fn ask(&mut self, _: &Query) -> std::result::Result<Answer, QueryError> {
            Ok(Answer::default())
        }
    }

    #[test]
    fn a_round_that_outlasts_its_limit_hangs_and_the_pause_between_rounds_does_not() {
        let scratch = tempfile::tempdir().unwrap();
        let service = Arc::new(Service {
            is_built_in_anchor: |_| false,
            folder: Folder::new(scratch.path()),
            config_folder: None,
            start_sql: Box::new(|_| Box::new(NoSql)),
            start_models: Box::new(|_| unreachable!()),
        });
        let mut config = Config::default();
        config.harness.sql.seconds = std::num::NonZeroU32::MIN;
        let (release, stuck) = mpsc::channel();
        let runner = LoopRunner::start("stuck", Box::new(Stuck(stuck)), &service, &Arc::new(config)).unwrap();
        let has_become = |is_meant: fn(LoopStatus) -> bool| {
            (0..6000).any(|_| {
                std::thread::sleep(Duration::from_millis(10));
                is_meant(runner.status())
            })
        };
        assert!(has_become(|status| status.hung_seconds.is_some() && !status.has_finished_a_round));
        release.send(()).unwrap();
        assert!(has_become(|status| status.hung_seconds.is_none() && status.has_finished_a_round));
    }
}
