//! What the parts of `serve` share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};
use rrsi_model::classify::Classifier;
use rrsi_model::named_enum;
use rrsi_operators::RESUMED;
use rrsi_operators::dataflow::{CurrentClassifier, CurrentTrials};
use rrsi_operators::intake::Intake;
use rrsi_operators::live::Live;
use tokio::sync::watch;

use super::flags::Flags;
use super::recall::Recalls;
use crate::cluster::First;
use crate::site::Site;
use crate::source::{Followers, Source, Status, posted};

named_enum! {
    /// What can be out of order while config is still served.
    pub enum Part {
        Config = "config",
        Control = "control",
        Store = "store",
        Intake = "intake",
        Compaction = "compaction",
        Recall = "recall",
        Tls = "tls",
        Publishing = "publishing",
    }
}

pub struct Server {
    pub address: SocketAddr,
    pub has_tls: bool,
    /// With the last config that was accepted.
    pub site: watch::Sender<Site>,
    pub intake: Arc<Intake>,
    pub classifier: Arc<CurrentClassifier>,
    pub trials: Arc<CurrentTrials>,
    pub flags: RwLock<Flags>,
    pub recalls: Recalls,
    pub sources: Vec<Source>,
    /// `None` until a dataflow has started them.
    pub followers: Mutex<Option<Followers>>,
    pub cluster: Option<First>,
    pub problems: Mutex<BTreeMap<Part, String>>,
    /// Of each dataflow since the last that has been restored, oldest first.
    views: Mutex<Vec<Arc<Live>>>,
    is_paused: AtomicBool,
    is_stopping: watch::Sender<bool>,
}

impl Server {
    pub fn new(
        site: Site,
        address: SocketAddr,
        sources: Vec<Source>,
        intake: Arc<Intake>,
        cluster: Option<First>,
        recalls: Recalls,
    ) -> Self {
        let classifier = Arc::new(RwLock::new(Arc::new(Classifier::new(&site.config, &[]))));
        let (followers, flags, problems, views, is_paused, is_stopping) = Default::default();
        Self {
            address,
            has_tls: site.config.harness.tls.is_some(),
            site: watch::Sender::new(site),
            intake,
            classifier,
            trials: Arc::default(),
            flags,
            recalls,
            sources,
            followers,
            cluster,
            problems,
            views,
            is_paused,
            is_stopping,
        }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.has_tls { "https" } else { "http" }, self.address)
    }

    /// Posted records come after the sources.
    pub fn name_of_origin(&self, origin: usize) -> String {
        let other = if origin == RESUMED { "waiting spans" } else { posted::SOURCE };
        self.sources.get(origin).map_or(other.into(), Source::to_string)
    }

    pub fn site(&self) -> Site {
        self.site.borrow().clone()
    }

    /// The thread is not waited for: all that it has done that matters is in the store.
    pub fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) {
        let server = Arc::clone(self);
        std::thread::spawn(move || work(&server));
    }

    /// For a dataflow that is about to start. The last one's views are shown until it has caught up.
    pub fn new_views(&self) -> Arc<Live> {
        let live = Arc::<Live>::default();
        let mut views = self.views.lock();
        *views = Vec::from_iter(views.iter().rfind(|earlier| earlier.is_restored.load(Ordering::Acquire)).cloned());
        views.push(Arc::clone(&live));
        live
    }

    /// `None` until the first dataflow has loaded its history.
    pub fn views(&self) -> Option<Arc<Live>> {
        let mut views = self.views.lock();
        let newest = views.iter().rposition(|live| live.is_restored.load(Ordering::Acquire))?;
        views.drain(..newest);
        views.first().cloned()
    }

    /// The newest dataflow may still be reading the files that history had when it began.
    pub fn is_restoring(&self) -> bool {
        !self.is_paused() && self.views.lock().last().is_none_or(|live| !live.is_restored.load(Ordering::Acquire))
    }

    /// No dataflow runs, and no steps are taken.
    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Ordering::Acquire)
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.store(is_paused, Ordering::Release);
    }

    /// In every process.
    pub fn source_status(&self) -> Status {
        let unstarted = || Status { is_behind: !self.sources.is_empty(), ..Status::default() };
        let own = self.followers.lock().as_ref().map_or_else(unstarted, Followers::status);
        let stalled = Status { is_behind: self.problems.lock().contains_key(&Part::Intake), ..Status::default() };
        self.cluster.iter().map(First::sources).chain([own, stalled]).sum()
    }

    /// By part or source.
    pub fn all_problems(&self) -> BTreeMap<String, String> {
        let mut all = self.source_status().problems;
        all.extend(self.problems.lock().iter().map(|(part, problem)| (part.to_string(), problem.clone())));
        all
    }

    /// Logs it when it is new, and shows it in `/healthz` until it is over.
    pub fn note_problem(&self, part: Part, problem: Option<String>) {
        let mut problems = self.problems.lock();
        match problem {
            Some(problem) if problems.get(&part) != Some(&problem) => {
                tracing::error!("{problem}");
                problems.insert(part, problem);
            }
            None if problems.remove(&part).is_some() => tracing::info!("the problem with {part} is over"),
            _ => {}
        }
    }

    pub fn stop(&self) {
        self.is_stopping.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.is_stopping.borrow()
    }

    pub async fn stopping(&self) {
        drop(self.is_stopping.subscribe().wait_for(|is_stopping| *is_stopping).await);
    }
}
