//! A process that has joined a cluster. It runs its part of each round, and keeps nothing between them.

use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use indicatif::ProgressBar;
use rrsi_model::classify::Classifier;
use rrsi_model::config::ConfigVersion;
use rrsi_model::drift::BaselineResets;
use rrsi_model::history::Access;
use rrsi_operators::dataflow::{CurrentClassifier, CurrentTrials, Dataflow};
use rrsi_operators::network::Network;
use rrsi_operators::{Clock, DataflowError};
use rrsi_store::history::{FileHistory, Listing};
use rrsi_store::location::Location;

use super::door::{Build, Call, Door, Pass, Purpose};
use super::link::Link;
use super::mesh;
use super::messages::{Ending, Order, Report, Round};
use crate::reading::read_to_end;
use crate::site::Site;
use crate::source::{Followers, Source};

const RETRY_AFTER: Duration = Duration::from_millis(500);
const STATUS_EVERY: Duration = Duration::from_millis(200);

/// Waits for the first process whenever it is not there. Returns when an `ingest` is done.
pub fn join(site: &Site, first: &str, port: u16) -> Result<()> {
    let needs = "rrsi join needs storage.shared in harness_config.yaml, as the first process has it";
    let place = site.config.harness.storage.shared.as_deref().context(needs)?;
    let (build, mut door, mut is_waiting) = (Build::current()?, None, false);
    let pass_for = |name: &str| Pass::read(Location::named(name, place).context("it named no shared storage")?, build);
    loop {
        match call(first, pass_for, port, &mut door) {
            Ok((socket, door)) => {
                tracing::info!("joined {first}");
                is_waiting = false;
                if obey(site, socket, &door)? {
                    return Ok(());
                }
            }
            Err(error) if is_passing(&error) && is_waiting => {}
            Err(error) if is_passing(&error) => {
                tracing::info!("waiting for {first}: {error:#}");
                is_waiting = true;
            }
            Err(error) => return Err(error.context(format!("cannot join {first}"))),
        }
        std::thread::sleep(RETRY_AFTER);
    }
}

/// The network's own errors pass. Any that rrsi has explained does not.
fn is_passing(error: &Error) -> bool {
    error.chain().next().is_some_and(|outermost| outermost.is::<std::io::Error>())
}

fn call(
    first: &str,
    pass_for: impl FnOnce(&str) -> Result<Pass>,
    port: u16,
    door: &mut Option<Arc<Door>>,
) -> Result<(TcpStream, Arc<Door>)> {
    let address = match first.to_socket_addrs().map(|mut found| found.next()) {
        Err(error) if error.kind() != std::io::ErrorKind::InvalidInput => return Err(error.into()),
        found => found.ok().flatten().context("expected host:port")?,
    };
    let (call, pass) = Call::make(address, pass_for)?;
    let door = match door {
        Some(door) => door,
        None => door.insert(Arc::new(Door::open((call.0.local_addr()?.ip(), port).into(), pass.clone(), |_, _| {})?)),
    };
    *door.pass.lock() = pass;
    Ok((call.state(Purpose::Join(door.address.port()))?, Arc::clone(door)))
}

/// Whether it was told to leave.
fn obey(site: &Site, socket: TcpStream, door: &Arc<Door>) -> Result<bool> {
    let first = socket.peer_addr()?;
    let (link, orders) = Link::open(socket)?;
    let (mut versions, mut running) = (Arc::<Vec<_>>::default(), None::<(Arc<Part>, JoinHandle<Result<()>>)>);
    let trials = Arc::<CurrentTrials>::default();
    for order in orders {
        let part = running.as_ref().map(|(part, _)| part);
        match order {
            Order::Begin { process, round, listing } => {
                finish(running.take())?;
                let earlier = [&[first], &round.doors[..process - 1]].concat();
                let part = Arc::new(Part::new(site, round, Arc::unwrap_or_clone(listing), &versions, &trials, door)?);
                let (shared, door, link) = (Arc::clone(&part), Arc::clone(door), link.clone());
                running = Some((part, std::thread::spawn(move || shared.run_and_report(&earlier, &door, &link))));
            }
            Order::Apply(change) => part.into_iter().try_for_each(|part| part.history.apply(&change))?,
            Order::Know(all) => {
                part.into_iter()
                    .for_each(|part| *part.classifier.write() = Arc::new(Classifier::new(&part.site.config, &all)));
                link.send(Report::Knows(all.len()));
                versions = all;
            }
            Order::Enrol(new) => *trials.write() = new,
            Order::CallOff => part.into_iter().for_each(|part| part.call_off()),
            Order::Leave => return finish(running).map(|()| true),
        }
    }
    running.iter().for_each(|(part, _)| part.call_off());
    finish(running).map(|()| false)
}

fn finish(running: Option<(Arc<Part>, JoinHandle<Result<()>>)>) -> Result<()> {
    running.map_or(Ok(()), |(_, thread)| thread.join().map_err(|_| anyhow!("the dataflow panicked"))?)
}

/// This process's part of one round.
struct Part {
    /// With the first process's config, and this one's settings for Kafka.
    site: Site,
    round: Arc<Round>,
    history: Arc<FileHistory>,
    classifier: Arc<CurrentClassifier>,
    trials: Arc<CurrentTrials>,
    is_called_off: AtomicBool,
    network: OnceLock<Arc<Network>>,
}

impl Part {
    fn new(
        own: &Site,
        round: Arc<Round>,
        listing: Listing,
        versions: &[ConfigVersion],
        trials: &Arc<CurrentTrials>,
        door: &Door,
    ) -> Result<Self> {
        let mut config = Arc::unwrap_or_clone(Arc::clone(&round.config));
        config.harness.kafka = own.config.harness.kafka.clone();
        Ok(Self {
            history: Arc::new(FileHistory::new(listing, Some(&door.pass.lock().location), &config.harness)?),
            classifier: Arc::new(Arc::new(Classifier::new(&config, versions)).into()),
            trials: Arc::clone(trials),
            site: Site { config: Arc::new(config), accepts_gaps: round.accepts_gaps, ..own.clone() },
            round,
            is_called_off: false.into(),
            network: OnceLock::new(),
        })
    }

    fn call_off(&self) {
        self.is_called_off.store(true, Ordering::SeqCst);
        self.network.get().into_iter().for_each(|network| network.cut());
    }

    fn run_and_report(&self, earlier: &[SocketAddr], door: &Door, link: &Link<Report>) -> Result<()> {
        let mut ending = Ending::default();
        let outcome = self.run(earlier, door, link, &mut ending);
        ending.fault = outcome.as_ref().err().map(|error| format!("{error:#}"));
        link.send(Report::Ended(ending));
        outcome
    }

    fn run(&self, earlier: &[SocketAddr], door: &Door, link: &Link<Report>, ending: &mut Ending) -> Result<()> {
        let (round, is_called_off) = (&self.round, || self.is_called_off.load(Ordering::SeqCst));
        let connected = mesh::connect(round, earlier, door, is_called_off);
        // A process that has just died cannot be called either, and that is no fault of this one.
        let network = connected.or_else(|error| {
            std::thread::sleep(RETRY_AFTER);
            if is_called_off() { Ok(None) } else { Err(error) }
        })?;
        let Some(network) = network.map(|network| self.network.get_or_init(|| Arc::new(network))) else {
            return Ok(());
        };
        if is_called_off() {
            network.cut();
        }
        let dataflow = Dataflow {
            access: Access { history: Arc::clone(&self.history), committer: None, opening: round.opening.clone() },
            config: Arc::clone(&self.site.config),
            classifier: Arc::clone(&self.classifier),
            trials: Arc::clone(&self.trials),
            resets: BaselineResets(round.resets.iter().cloned().collect()),
            clock: round.clock,
            intake: Arc::default(),
            live: Arc::default(),
            network: Arc::clone(network),
            workers: round.workers,
        };
        let topics = Vec::from_iter(round.topics.iter().map(|(origin, topic)| (*origin, Source::from(&**topic))));
        let outcome = match round.clock {
            Clock::Wall => self.follow(dataflow, &topics, link),
            Clock::NewestStep => {
                let (outcome, read) =
                    read_to_end(dataflow, &topics, &self.site, &round.positions, &ProgressBar::hidden());
                ending.source_errors = read.errors;
                outcome
            }
        };
        (ending.is_complete, ending.bytes_sent) = (outcome.is_ok(), network.bytes_sent());
        outcome.or_else(|error| if matches!(error, DataflowError::Lost) { Ok(()) } else { Err(error.into()) })
    }

    fn follow(
        &self,
        dataflow: Dataflow<FileHistory>,
        topics: &[(usize, Source)],
        link: &Link<Report>,
    ) -> Result<(), DataflowError> {
        let (followers, intake) =
            (Followers::start(topics, &self.site, &dataflow, &self.round.positions), Arc::clone(&dataflow.intake));
        let (running, mut told) = (std::thread::spawn(|| dataflow.run()), None);
        while !running.is_finished() {
            let status = followers.status();
            if told.replace(status.clone()).as_ref() != Some(&status) {
                link.send(Report::Sources(status));
            }
            std::thread::sleep(STATUS_EVERY);
        }
        intake.close();
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
