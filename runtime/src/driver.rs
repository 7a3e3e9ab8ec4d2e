//! Keeps a dataflow running, for `ingest` and for `serve`.
//!
//! Every epoch starts from the last commit, as after a crash, while senders wait in the intake. So a new config, a new
//! member and a storage fault all take the one path that recovery takes, and each record still counts once.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use rrsi_config::{Config, ConfigVersion};
use rrsi_formats::classify::Classifier;
use rrsi_judge::rollout::Trials;
use rrsi_model::intake::{Offset, Offsets};
use rrsi_model::time::Time;
use rrsi_operators::intake::Intake;
use rrsi_operators::live::Live;
use rrsi_operators::{Clock, CurrentClassifier, CurrentTrials, Dataflow, DataflowError};
use rrsi_sources::{Mode, ReadOutcome, ReadSettings, Readers, Source, SourceStatus};
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;
use rrsi_store::history::FileHistory;
use rrsi_store::{Reserve, StoreError, Writer};
use rrsi_support::backoff::Backoff;
use rrsi_support::problems::Problems;

use crate::cluster::{EpochOutcome, Leader};
use crate::epoch::{LOOK_EVERY, run_watched, start_readers};
use crate::own_views::{PlanViews, ViewPlan, start_filling};
use crate::recovery::{EpochEnd, Recovery, decide};

/// The part that the driver's problem is listed under.
pub const INTAKE: &str = "intake";
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A fault is taken to be over once a dataflow has run for this long, even if it had nothing to commit.
const PROVEN_AFTER: Duration = Duration::from_secs(60);
/// More workers than this outrun the one thread that reads a file.
const DEFAULT_MAX_WORKERS: NonZeroUsize = NonZeroUsize::new(8).expect("not zero");

#[derive(Clone)]
pub struct DriverOptions {
    pub mode: Mode,
    /// By default, one for each core.
    pub workers: Option<NonZeroUsize>,
    /// Read the sources from their start, not from their committed offsets.
    pub from_start: bool,
    pub accepts_gaps: bool,
    /// Where members can join.
    pub cluster: Option<SocketAddr>,
    pub config_folder: Option<PathBuf>,
    pub plan_views: PlanViews,
}

/// Of the last epoch.
pub struct RunOutcome {
    pub live: Arc<Live>,
    pub reading: ReadOutcome,
    /// Why reading stopped before the end of the sources.
    pub shortage: Option<StoreError>,
    pub processes: usize,
    pub bytes_exchanged: u64,
}

pub struct Driver {
    pub writer: Arc<Writer>,
    pub sources: Vec<Source>,
    pub intake: Arc<Intake>,
    pub leader: Option<Leader>,
    pub classifier: Arc<CurrentClassifier>,
    pub trials: Arc<CurrentTrials>,
    pub reading: ReadSettings,
    pub problems: Problems,
    folder: Folder,
    workers: NonZeroUsize,
    from_start: bool,
    plan_views: PlanViews,
    config: Mutex<Arc<Config>>,
    /// They outlast an epoch that ended cleanly, since all that they have read is committed or still queued.
    readers: Mutex<Option<Readers>>,
    /// Of each epoch since the last that has loaded its history, oldest first.
    views: Mutex<Vec<Arc<Live>>>,
    is_paused: AtomicBool,
    is_stopping: AtomicBool,
}

impl Driver {
    /// Becomes the one writer of the folder.
    pub fn open(folder: &Folder, config: &Arc<Config>, sources: Vec<Source>, options: DriverOptions) -> Result<Self> {
        let DriverOptions { mode, accepts_gaps, .. } = options;
        let own_folder = folder.clone();
        let reading = ReadSettings {
            mode,
            kafka: config.harness.kafka.clone(),
            accepts_gaps,
            skipped_folders: options.config_folder.into_iter().chain([folder.path().to_owned()]).collect(),
            committed_offsets: Arc::new(move || Ok(Catalog::open_to_read(&own_folder)?.manifest().offsets()?)),
            progress: Arc::default(),
        };
        if mode == Mode::Follow {
            sources.iter().try_for_each(|source| source.check(&reading))?;
        }
        let writer = Arc::new(Writer::open(folder, &config.harness)?);
        let intake = Arc::<Intake>::default();
        let open_cluster = |address| {
            // A member that joins an `ingest` late has nothing to do unless another is lost.
            let to_interrupt = Some(Arc::clone(&intake)).filter(|_| mode == Mode::Follow);
            let on_join = move || to_interrupt.iter().for_each(|intake| intake.interrupt());
            Leader::open(address, config, accepts_gaps, &writer, &sources, on_join)
        };
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Ok(Self {
            leader: options.cluster.map(open_cluster).transpose()?,
            writer,
            sources,
            intake,
            classifier: Arc::new(Arc::new(Classifier::new(config, &[])).into()),
            trials: Arc::default(),
            reading,
            problems: Problems::default(),
            folder: folder.clone(),
            workers: options.workers.unwrap_or(cores.min(DEFAULT_MAX_WORKERS)),
            from_start: options.from_start,
            plan_views: options.plan_views,
            config: Arc::clone(config).into(),
            readers: Mutex::default(),
            views: Mutex::default(),
            is_paused: false.into(),
            is_stopping: false.into(),
        })
    }

    /// Until the sources end or the intake is closed, and all that was taken is committed.
    pub fn run(&self) -> Result<RunOutcome> {
        let mode = self.reading.mode;
        let mut offsets = self.first_offsets()?;
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        let mut outcome = RunOutcome {
            live: Arc::default(),
            reading: ReadOutcome::default(),
            shortage: None,
            processes: 1,
            bytes_exchanged: 0,
        };
        self.intake.clear_interruption();
        while self.await_space()? {
            // An `ingest` reports on all of its epochs.
            let committed =
                if mode == Mode::ToEnd { outcome.live.committed.lock().clone() } else { Default::default() };
            outcome.live = self.new_views(Live { committed: committed.into(), ..Live::default() });
            let error = self.run_epoch(&offsets, &mut outcome).err();
            outcome.live.committed.lock().move_on(&mut offsets);
            // The next epoch may deal the partitions differently.
            if error.is_some() || self.leader.is_some() || mode == Mode::ToEnd {
                self.intake.rewind();
                let readers = self.readers.lock().take();
                outcome.reading = readers.map(Readers::finish).unwrap_or_default();
            }
            let members = self.leader.as_ref().map_or(Some(Vec::new()), Leader::end);
            let recovery = decide(EpochEnd {
                mode,
                error: error.as_ref(),
                was_interrupted: self.intake.clear_interruption(),
                was_aborted: members.is_none(),
                reads_a_pipe: self.sources.iter().any(Source::is_pipe),
            });
            tracing::debug!(?recovery, ?error, "an epoch has ended");
            if has_committed(&outcome.live) {
                backoff.reset();
            }
            match (recovery, error) {
                (Recovery::Restart, _) => {}
                (Recovery::Pause, Some(error)) => {
                    let until = Instant::now() + backoff.next_wait();
                    self.pause(&error, || Instant::now() < until);
                }
                (_, Some(error)) => return Err(error.into()),
                (_, None) => {
                    for EpochOutcome { source_errors, bytes_sent, .. } in members.into_iter().flatten() {
                        outcome.reading.errors.extend(source_errors);
                        outcome.bytes_exchanged += bytes_sent;
                    }
                    break;
                }
            }
        }
        Ok(outcome)
    }

    fn first_offsets(&self) -> Result<Offsets> {
        let set_aside = |(key, offset): (String, Offset)| Some((key, Offset::KafkaSetAside(offset.kafka()?)));
        let committed = (self.reading.committed_offsets)()?;
        Ok(if self.from_start { committed.into_iter().filter_map(set_aside).collect() } else { committed })
    }

    fn run_epoch(&self, offsets: &Offsets, outcome: &mut RunOutcome) -> Result<(), DataflowError> {
        let live = Arc::clone(&outcome.live);
        let dataflow = self.prepare(&live, offsets).map_err(|error| DataflowError::History(error.into()))?;
        let network = Arc::clone(&dataflow.network);
        tracing::debug!(
            commit = dataflow.access.recovery.checkpoint.commit,
            processes = network.processes(),
            "an epoch begins"
        );
        let sources = Vec::from_iter(self.sources.iter().cloned().enumerate());
        self.readers.lock().get_or_insert_with(|| start_readers(&dataflow, &sources, &self.reading, offsets));
        let epoch = Arc::new(());
        start_filling(&live, &self.writer, &dataflow.config, &epoch);
        let began = Instant::now();
        let ended = run_watched(dataflow, || {
            if let Err(shortage) = self.check_reserve() {
                outcome.shortage = Some(shortage);
                if self.reading.mode == Mode::Follow { self.intake.interrupt() } else { self.intake.close() }
            } else if has_committed(&live) || (is_restored(&live) && began.elapsed() > PROVEN_AFTER) {
                self.problems.note(INTAKE, None);
            }
        });
        outcome.processes = network.processes();
        outcome.bytes_exchanged = network.bytes_sent();
        ended
    }

    fn prepare(&self, live: &Arc<Live>, offsets: &Offsets) -> Result<Dataflow<FileHistory>> {
        let follows = self.reading.mode == Mode::Follow;
        if follows {
            self.folder.take_ballast()?;
        }
        let config = Arc::clone(&self.config.lock());
        let access = self.writer.access(follows.then(Time::now))?;
        let catalog = Catalog::open_to_read(&self.folder)?;
        let routine_blanks = catalog.journal().routine_blanks(i64::MAX)?;
        let (view_plan, own_views) = ViewPlan::make(self.plan_views, &config, routine_blanks, &self.writer, follows)?;
        live.own.get_or_init(|| own_views);
        let mut dataflow = Dataflow {
            access,
            config,
            classifier: Arc::clone(&self.classifier),
            trials: Arc::clone(&self.trials),
            resets: catalog.journal().baseline_resets(i64::MAX)?,
            clock: if follows { Clock::Wall } else { Clock::NewestStep },
            intake: Arc::clone(&self.intake),
            live: Arc::clone(live),
            network: Arc::default(),
            workers: self.workers,
        };
        self.leader.iter().try_for_each(|leader| leader.begin(&mut dataflow, &view_plan, &self.sources, offsets))?;
        Ok(dataflow)
    }

    pub fn check_reserve(&self) -> Result<(), StoreError> {
        let config = Arc::clone(&self.config.lock());
        self.folder.check_space(&config.harness.storage, Reserve::Whole)
    }

    /// False if `serve` stops first. An `ingest` does not wait.
    fn await_space(&self) -> Result<bool> {
        match self.check_reserve() {
            Err(shortage) if self.reading.mode == Mode::ToEnd => return Err(shortage.into()),
            Err(shortage) => {
                self.pause(&shortage, || self.check_reserve().is_err());
                self.problems.note(INTAKE, None);
            }
            Ok(()) => {}
        }
        Ok(!self.is_paused())
    }

    /// It stays paused if `serve` stops meanwhile.
    fn pause(&self, cause: &impl std::fmt::Display, goes_on: impl Fn() -> bool) {
        self.is_paused.store(true, Ordering::Release);
        self.problems.note(INTAKE, Some(format!("no steps are taken: {cause}")));
        // They may be what fills the disk. If this fails, a later sweep finds them.
        drop(self.writer.discard_staged_files());
        while goes_on() && !self.is_stopping.load(Ordering::Acquire) {
            self.intake.dismiss_senders();
            std::thread::sleep(LOOK_EVERY);
        }
        self.intake.dismiss_senders();
        self.is_paused.store(self.is_stopping.load(Ordering::Acquire), Ordering::Release);
    }

    /// Ends a pause for good. A running dataflow goes on until the intake is closed.
    pub fn begin_stopping(&self) {
        self.is_stopping.store(true, Ordering::Release);
    }

    /// Begins a new epoch only if the dataflow reads what has changed.
    pub fn set_config(&self, config: &Arc<Config>) {
        let old = std::mem::replace(&mut *self.config.lock(), Arc::clone(config));
        if !old.has_same_dataflow(config) {
            self.intake.interrupt();
        }
    }

    /// Returns once steps of each of these versions would be classified rightly.
    pub fn set_versions(&self, config: &Config, versions: &[ConfigVersion]) {
        *self.classifier.write() = Arc::new(Classifier::new(config, versions));
        self.leader.iter().for_each(|leader| leader.share_versions(versions));
    }

    pub fn set_trials(&self, trials: Trials) {
        let trials = Arc::new(trials);
        if trials != *self.trials.read() {
            self.leader.iter().for_each(|leader| leader.share_trials(&trials));
            *self.trials.write() = trials;
        }
    }

    /// The last epoch's views are shown until the new one has loaded its history.
    fn new_views(&self, live: Live) -> Arc<Live> {
        let live = Arc::new(live);
        let mut views = self.views.lock();
        *views = Vec::from_iter(views.iter().rfind(|earlier| is_restored(earlier)).cloned());
        views.push(Arc::clone(&live));
        live
    }

    /// `None` until the first epoch has loaded its history.
    pub fn views(&self) -> Option<Arc<Live>> {
        let mut views = self.views.lock();
        let newest = views.iter().rposition(|live| is_restored(live))?;
        views.drain(..newest);
        views.first().cloned()
    }

    /// The newest epoch may still be reading the files that history had when it began.
    pub fn is_restoring(&self) -> bool {
        !self.is_paused() && self.views.lock().last().is_none_or(|live| !is_restored(live))
    }

    /// No dataflow runs, and no steps are taken.
    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Ordering::Acquire)
    }

    /// In every process.
    pub fn source_status(&self) -> SourceStatus {
        let unstarted = || SourceStatus { is_behind: !self.sources.is_empty(), ..SourceStatus::default() };
        let own = self.readers.lock().as_ref().map_or_else(unstarted, Readers::status);
        let stalled = SourceStatus { is_behind: self.problems.has(INTAKE), ..SourceStatus::default() };
        self.leader.iter().map(Leader::sources).chain([own, stalled]).sum()
    }

    /// This one included.
    pub fn processes(&self) -> usize {
        self.leader.as_ref().map_or(1, Leader::processes)
    }
}

fn has_committed(live: &Live) -> bool {
    !live.committed.lock().tallies.is_empty()
}

fn is_restored(live: &Live) -> bool {
    live.is_restored.load(Ordering::Acquire)
}
