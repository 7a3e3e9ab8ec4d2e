//! What the parts of `serve` share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rrsi_model::named_enum;
use rrsi_operators::RESUMED;
use rrsi_runtime::Driver;
use rrsi_sources::{Source, posted};
use tokio::sync::watch;

use crate::context::AppContext;
use crate::flags::Flags;
use crate::recall::Recalls;
use crate::views::Feed;

named_enum! {
    /// What can be out of order while config is still served.
    pub enum Part {
        Config = "config",
        /// The process that answers requests, judges rollouts and delivers alerts.
        Control = "control",
        Reflector = "reflector",
        Store = "store",
        Intake = "intake",
        Compaction = "compaction",
        Recall = "recall",
        Tls = "tls",
        Publishing = "publishing",
        /// The user's live views and metrics.
        Views = "views",
    }
}

pub struct Server {
    pub address: SocketAddr,
    pub has_tls: bool,
    /// With the last config that was accepted.
    pub context: watch::Sender<AppContext>,
    pub driver: Driver,
    pub flags: RwLock<Flags>,
    pub feed: Feed,
    pub recalls: Recalls,
    /// By process or loop of control, since `serve` began.
    pub restarts: Mutex<BTreeMap<String, u64>>,
    is_stopping: watch::Sender<bool>,
}

impl Server {
    pub fn new(context: AppContext, address: SocketAddr, driver: Driver) -> Self {
        Self {
            address,
            has_tls: context.config.harness.tls.is_some(),
            context: watch::Sender::new(context),
            recalls: Recalls::new(Arc::clone(&driver.writer)),
            driver,
            flags: RwLock::default(),
            feed: Feed::default(),
            restarts: Mutex::default(),
            is_stopping: watch::Sender::default(),
        }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.has_tls { "https" } else { "http" }, self.address)
    }

    /// Posted records come after the sources.
    pub fn name_of_origin(&self, origin: usize) -> String {
        let other = if origin == RESUMED { "waiting spans" } else { posted::SOURCE };
        self.driver.sources.get(origin).map_or(other.into(), Source::to_string)
    }

    pub fn context(&self) -> AppContext {
        self.context.borrow().clone()
    }

    /// The thread is not waited for: all that it has done that matters is in the store.
    pub fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) {
        let server = Arc::clone(self);
        std::thread::spawn(move || work(&server));
    }

    /// By part or source.
    pub fn all_problems(&self) -> BTreeMap<String, String> {
        let mut all = self.driver.source_status().problems;
        all.extend(self.driver.problems.all());
        all
    }

    /// Logs it when it is new, and shows it in `/healthz` until it is over.
    pub fn note_problem(&self, part: Part, problem: Option<String>) {
        self.driver.problems.note(part.name(), problem);
    }

    pub fn stop(&self) {
        self.driver.begin_stopping();
        self.is_stopping.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.is_stopping.borrow()
    }

    pub async fn stopping(&self) {
        drop(self.is_stopping.subscribe().wait_for(|is_stopping| *is_stopping).await);
    }
}
