//! The dataflow inside the test's own process, as one process or as several that talk over loopback.

use std::net::{TcpListener, TcpStream};
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rrsi_config::Config;
use rrsi_formats::classify::Classifier;
use rrsi_model::history::Access;
use rrsi_model::intake::{Chunk, Framing};
use rrsi_operators::intake::{Intake, Pacing};
use rrsi_operators::live::Live;
use rrsi_operators::network::Network;
use rrsi_operators::own_views::OwnViews;
use rrsi_operators::{Clock, Dataflow};
use rrsi_runtime::own_views::{ViewPlan, start_filling};
use rrsi_sql::live::plan_all;
use rrsi_store::Writer;
use rrsi_store::folder::Folder;
use rrsi_store::history::FileHistory;

use crate::site::Site;

/// So little memory that resends and sessions must be looked up in history.
pub const CRAMPED: &str = "commit_seconds: 1\nmemory: {fingerprints: 40, sessions: 8}";
/// Processes, and workers in each.
pub const SHAPES: [[usize; 2]; 6] = [[1, 1], [1, 2], [1, 4], [2, 1], [2, 2], [3, 1]];

pub struct Running {
    /// By process.
    intakes: Vec<Arc<Intake>>,
    pub live: Arc<Live>,
    /// Views are filled for as long as this is kept.
    epoch: Arc<()>,
    threads: Vec<std::thread::JoinHandle<Result<(), rrsi_operators::DataflowError>>>,
}

/// Each process's connections with the others.
fn networks(processes: usize) -> impl Iterator<Item = Network> {
    let mut sockets = Vec::from_iter((0..processes).map(|_| Vec::from_iter((0..processes).map(|_| None))));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for (caller, called) in (0..processes).flat_map(|caller| (0..caller).map(move |called| (caller, called))) {
        sockets[caller][called] = Some(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        sockets[called][caller] = Some(listener.accept().unwrap().0);
    }
    sockets.iter().flatten().flatten().for_each(|socket| socket.set_nodelay(true).unwrap());
    sockets.into_iter().map(Network::new)
}

/// The first process has the writer, and each other one a replica.
fn accesses(writer: &Arc<Writer>, config: &Config, processes: usize) -> Vec<Access<FileHistory>> {
    let (first, replicas) = (writer.access(None).unwrap(), Arc::new(OnceLock::new()));
    let replica = |listing| Arc::new(FileHistory::new(listing, writer.shared(), &config.harness).unwrap());
    let begin = |listing| _ = replicas.set(Vec::from_iter(std::iter::repeat_n(listing, processes - 1).map(replica)));
    let told = Arc::clone(&replicas);
    writer
        .replicate(processes, begin, move |change| told.wait().iter().for_each(|one| one.apply(change).unwrap()))
        .unwrap();
    let recovery = first.recovery.clone();
    let other = |history: &Arc<_>| Access { history: Arc::clone(history), committer: None, recovery: recovery.clone() };
    [first].into_iter().chain(replicas.wait().iter().map(other)).collect()
}

impl Running {
    pub fn start(site: &Site, harness: &str, [processes, workers]: [usize; 2], tick_bytes: usize) -> Self {
        let harness = format!("{harness}\nstorage: {{shared: '{}'}}", site.path("").display());
        let mut files = rrsi_config::folder::read(Some(&site.path("config")), &[]).unwrap();
        files.insert("harness_config.yaml".into(), harness);
        let config = Arc::new(Config::parse(&files).unwrap());
        let writer = Arc::new(Writer::open(&Folder::new(site.path("data")), &config.harness).unwrap());
        let (views, own) = ViewPlan::make(plan_all, &config, Default::default(), &writer, true).unwrap();
        let live_with = |own: OwnViews| Arc::new(Live { own: own.into(), ..Live::default() });
        let mut running =
            Self { intakes: Vec::new(), live: live_with(own), epoch: Arc::default(), threads: Vec::new() };
        start_filling(&running.live, &writer, &config, &running.epoch);
        for (access, network) in accesses(&writer, &config, processes).into_iter().zip(networks(processes)) {
            let dataflow = Dataflow {
                live: if access.committer.is_some() {
                    Arc::clone(&running.live)
                } else {
                    live_with(views.follow(plan_all, &config).unwrap())
                },
                access,
                classifier: Arc::new(Arc::new(Classifier::new(&config, &[])).into()),
                trials: Arc::default(),
                resets: Default::default(),
                clock: Clock::NewestStep,
                config: Arc::clone(&config),
                intake: Arc::new(Intake::new(Pacing { tick_bytes, ..Pacing::default() })),
                network: Arc::new(network),
                workers: NonZeroUsize::new(workers).unwrap(),
            };
            running.intakes.push(Arc::clone(&dataflow.intake));
            running.threads.push(std::thread::spawn(|| dataflow.run()));
        }
        running
    }

    pub fn send(&self, text: String) {
        let (framing, process) =
            (Framing::Lines { first: 1, count: text.lines().count() }, text.len() % self.intakes.len());
        self.intakes[process].inlet().push(Chunk::new(0, "test".into(), text.into_bytes(), framing, None)).unwrap();
    }

    pub fn finish(self) -> Arc<Live> {
        self.intakes.iter().for_each(|intake| intake.close());
        self.threads.into_iter().for_each(|thread| thread.join().unwrap().unwrap());
        self.live
    }

    pub fn wait_until(&self, holds: impl Fn(&Live) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !holds(&self.live) {
            assert!(Instant::now() < deadline, "the dataflow never got there");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
