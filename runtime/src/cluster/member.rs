//! A process that has joined a cluster. It runs its part of each epoch, and keeps nothing between them.

use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use rrsi_config::{Config, ConfigVersion};
use rrsi_formats::classify::Classifier;
use rrsi_judge::drift::BaselineResets;
use rrsi_model::history::Access;
use rrsi_operators::live::Live;
use rrsi_operators::network::Network;
use rrsi_operators::{Clock, CurrentClassifier, CurrentTrials, Dataflow, DataflowError};
use rrsi_sources::{Mode, ReadSettings, Source};
use rrsi_store::history::{FileHistory, Listing};
use rrsi_store::location::Location;
use rrsi_support::backoff::Backoff;

use super::link::Link;
use super::listener::{Build, Connection, Credentials, Listener, Purpose};
use super::mesh;
use super::messages::{Command, Epoch, EpochOutcome, MemberReport};
use crate::epoch::{run_watched, start_readers};
use crate::own_views::PlanViews;

const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(1);
/// The leader has aborted the epoch by then, if another process has died.
const ABORT_DELAY: Duration = Duration::from_millis(500);

/// Waits for the leader whenever it is not there. Returns when an `ingest` is done.
pub fn join(config: &Config, leader: &str, port: u16, plan_views: PlanViews) -> Result<()> {
    let needs = "rrsi join needs storage.shared in harness_config.yaml, as the first process has it";
    let place = config.harness.storage.shared.as_deref().context(needs)?;
    let build = Build::current()?;
    let mut listener = None;
    let mut is_waiting = false;
    let credentials_for =
        |name: &str| Credentials::read(Location::named(name, place).context("it named no shared storage")?, build);
    let mut backoff = Backoff::up_to(LONGEST_RETRY_WAIT);
    loop {
        match call(leader, credentials_for, port, &mut listener) {
            Ok((socket, listener)) => {
                tracing::info!(%leader, "joined {leader}");
                is_waiting = false;
                backoff.reset();
                if follow_leader(config, socket, &listener, plan_views)? {
                    return Ok(());
                }
            }
            Err(error) if is_transient(&error) && is_waiting => {}
            Err(error) if is_transient(&error) => {
                tracing::info!(%leader, "waiting for {leader}: {error:#}");
                is_waiting = true;
            }
            Err(error) => return Err(error.context(format!("cannot join {leader}"))),
        }
        std::thread::sleep(backoff.next_wait());
    }
}

/// I/O errors are retried; all others are fatal.
fn is_transient(error: &Error) -> bool {
    error.chain().next().is_some_and(|outermost| outermost.is::<std::io::Error>())
}

fn call(
    leader: &str,
    credentials_for: impl FnOnce(&str) -> Result<Credentials>,
    port: u16,
    listener: &mut Option<Arc<Listener>>,
) -> Result<(TcpStream, Arc<Listener>)> {
    let address = match leader.to_socket_addrs().map(|mut found| found.next()) {
        Err(error) if error.kind() != std::io::ErrorKind::InvalidInput => return Err(error.into()),
        found => found.ok().flatten().context("expected host:port")?,
    };
    let (call, credentials) = Connection::make(address, credentials_for)?;
    let listener = match listener {
        Some(listener) => listener,
        None => listener.insert(Arc::new(Listener::open(
            (call.0.local_addr()?.ip(), port).into(),
            credentials.clone(),
            |_, _| {},
        )?)),
    };
    *listener.credentials.lock() = credentials;
    Ok((call.state(Purpose::Join(listener.address.port()))?, Arc::clone(listener)))
}

/// Whether it was told to leave.
fn follow_leader(config: &Config, socket: TcpStream, listener: &Arc<Listener>, plan_views: PlanViews) -> Result<bool> {
    let leader = socket.peer_addr()?;
    let (link, commands) = Link::open(socket)?;
    let mut versions = Arc::<Vec<_>>::default();
    let mut running = None::<(Arc<EpochShare>, JoinHandle<Result<()>>)>;
    let trials = Arc::<CurrentTrials>::default();
    for command in commands {
        let part = running.as_ref().map(|(part, _)| part);
        match command {
            Command::Begin { process, epoch, listing } => {
                finish(running.take())?;
                let earlier = [&[leader], &epoch.listeners[..process - 1]].concat();
                let part = Arc::new(EpochShare::new(
                    config,
                    epoch,
                    Arc::unwrap_or_clone(listing),
                    &versions,
                    &trials,
                    listener,
                    plan_views,
                )?);
                let shared = Arc::clone(&part);
                let listener = Arc::clone(listener);
                let link = link.clone();
                running = Some((part, std::thread::spawn(move || shared.run_and_report(&earlier, &listener, &link))));
            }
            Command::Apply(change) => part.into_iter().try_for_each(|part| part.history.apply(&change))?,
            Command::Know(all) => {
                part.into_iter()
                    .for_each(|part| *part.classifier.write() = Arc::new(Classifier::new(&part.config, &all)));
                link.send(MemberReport::Knows(all.len()));
                versions = all;
            }
            Command::Enrol(new) => *trials.write() = new,
            Command::Abort => part.into_iter().for_each(|part| part.abort()),
            Command::Leave => return finish(running).map(|()| true),
        }
    }
    running.iter().for_each(|(part, _)| part.abort());
    finish(running).map(|()| false)
}

fn finish(running: Option<(Arc<EpochShare>, JoinHandle<Result<()>>)>) -> Result<()> {
    running.map_or(Ok(()), |(_, thread)| thread.join().map_err(|_| anyhow!("the dataflow panicked"))?)
}

/// This process's part of one epoch.
struct EpochShare {
    /// With the leader's config, and this one's settings for Kafka.
    config: Arc<Config>,
    epoch: Arc<Epoch>,
    history: Arc<FileHistory>,
    classifier: Arc<CurrentClassifier>,
    trials: Arc<CurrentTrials>,
    live: Arc<Live>,
    is_aborted: AtomicBool,
    network: OnceLock<Arc<Network>>,
}

impl EpochShare {
    fn new(
        own: &Config,
        epoch: Arc<Epoch>,
        listing: Listing,
        versions: &[ConfigVersion],
        trials: &Arc<CurrentTrials>,
        listener: &Listener,
        plan_views: PlanViews,
    ) -> Result<Self> {
        let mut config = Arc::unwrap_or_clone(Arc::clone(&epoch.config));
        config.harness.kafka = own.harness.kafka.clone();
        let live = Arc::new(Live { own: epoch.views.follow(plan_views, &epoch.config)?.into(), ..Live::default() });
        Ok(Self {
            history: Arc::new(FileHistory::new(listing, Some(&listener.credentials.lock().location), &config.harness)?),
            classifier: Arc::new(Arc::new(Classifier::new(&config, versions)).into()),
            trials: Arc::clone(trials),
            config: Arc::new(config),
            live,
            epoch,
            is_aborted: false.into(),
            network: OnceLock::new(),
        })
    }

    fn abort(&self) {
        self.is_aborted.store(true, Ordering::SeqCst);
        self.network.get().into_iter().for_each(|network| network.cut());
    }

    fn run_and_report(&self, earlier: &[SocketAddr], listener: &Listener, link: &Link<MemberReport>) -> Result<()> {
        let mut ending = EpochOutcome::default();
        let outcome = self.run(earlier, listener, link, &mut ending);
        ending.fault = outcome.as_ref().err().map(|error| format!("{error:#}"));
        link.send(MemberReport::Ended(ending));
        outcome
    }

    fn run(
        &self,
        earlier: &[SocketAddr],
        listener: &Listener,
        link: &Link<MemberReport>,
        ending: &mut EpochOutcome,
    ) -> Result<()> {
        let epoch = &self.epoch;
        let is_aborted = || self.is_aborted.load(Ordering::SeqCst);
        let connected = mesh::connect(epoch, earlier, listener, is_aborted);
        // A process that has just died cannot be called either, and that is no fault of this one.
        let network = connected.or_else(|error| {
            std::thread::sleep(ABORT_DELAY);
            if is_aborted() { Ok(None) } else { Err(error) }
        })?;
        let Some(network) = network.map(|network| self.network.get_or_init(|| Arc::new(network))) else {
            return Ok(());
        };
        if is_aborted() {
            network.cut();
        }
        let dataflow = Dataflow {
            access: Access { history: Arc::clone(&self.history), committer: None, recovery: epoch.recovery.clone() },
            config: Arc::clone(&self.config),
            classifier: Arc::clone(&self.classifier),
            trials: Arc::clone(&self.trials),
            resets: BaselineResets(epoch.resets.iter().cloned().collect()),
            clock: epoch.clock,
            intake: Arc::default(),
            live: Arc::clone(&self.live),
            network: Arc::clone(network),
            workers: epoch.workers,
        };
        let topics = Vec::from_iter(epoch.topics.iter().map(|(origin, topic)| (*origin, Source::from(&**topic))));
        let settings = ReadSettings {
            mode: if epoch.clock == Clock::Wall { Mode::Follow } else { Mode::ToEnd },
            kafka: self.config.harness.kafka.clone(),
            accepts_gaps: epoch.accepts_gaps,
            skipped_folders: Vec::new(),
            committed_offsets: Arc::new(|| Err(anyhow!("only the leader has the catalog"))),
            progress: Arc::default(),
        };
        let intake = Arc::clone(&dataflow.intake);
        let readers = start_readers(&dataflow, &topics, &settings, &epoch.offsets);
        let mut reported = None;
        let outcome = run_watched(dataflow, || {
            let status = readers.status();
            if reported.replace(status.clone()).as_ref() != Some(&status) {
                link.send(MemberReport::Sources(status));
            }
        });
        intake.close();
        ending.source_errors = readers.finish().errors;
        ending.is_complete = outcome.is_ok();
        ending.bytes_sent = network.bytes_sent();
        outcome.or_else(|error| if matches!(error, DataflowError::Lost) { Ok(()) } else { Err(error.into()) })
    }
}
