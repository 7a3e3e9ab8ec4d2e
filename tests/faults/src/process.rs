//! One life of rrsi: the real store, dataflow and control, with real anchors in a query runner.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use rrsi_config::{Config, HARNESS_FILE, REGULARIZATION_FILE, TASKS_FILE};
use rrsi_control::rollouts::{RolloutJudge, RolloutStarter};
use rrsi_control::versions;
use rrsi_decisions::query::{Answer, Query, QueryError, Snapshot, Sql};
use rrsi_formats::classify::Classifier;
use rrsi_model::history::{Commit, Committer, HistoryResult, Sealed};
use rrsi_operators::intake::{Intake, Pacing};
use rrsi_operators::{Clock, Dataflow};
use rrsi_sql::Runner;
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;
use rrsi_store::history::FileHistory;
use rrsi_store::{Workspace, Writer};
use serde_json::json;

use crate::Sabotage;

pub const AGENT: &str = "shop";
pub const PLACES: [&str; 2] = ["warm", "cold"];
const TASKS: &str = "agents: {shop: {tools: {query: {parameters: {timeout_ms: {type: integer, default: 1000}}}}}}";

/// What outlasts a life. The query runner only reads, and takes long to start.
#[derive(Clone)]
pub struct Setup {
    pub folder: Folder,
    pub config: Arc<Config>,
    pub sabotage: Option<Sabotage>,
    runner: Arc<Mutex<Runner>>,
}

impl Setup {
    pub fn new(root: &Path, sabotage: Option<Sabotage>) -> Result<Self> {
        let [warm, cold] = PLACES.map(|place| root.join(place));
        let storage = json!({"warm": warm, "cold": cold, "retention_days": 30, "reserve_mib": 0});
        // So little memory that resends and sessions are looked up in files.
        let harness = json!({"storage": storage, "memory": {"fingerprints": 4, "sessions": 4}}).to_string();
        let budget = rrsi_sql::BUILT_IN_ANCHORS.into_iter().filter(|(path, _)| path.contains("budget"));
        let own =
            [(TASKS_FILE, TASKS), (HARNESS_FILE, &harness), (REGULARIZATION_FILE, "rollout: {check_seconds: 1800}")];
        let config =
            Arc::new(Config::parse(&budget.chain(own).map(|(path, text)| (path.into(), text.into())).collect())?);
        let (folder, mut command) = (Folder::new(root.join("deep/data")), Command::new(std::env::current_exe()?));
        command.arg("--query-runner");
        let mut runner = Runner::new(command, folder.clone(), Arc::clone(&config));
        // Started now: while a child starts, it has every open file of this program, and so its locks.
        runner.ask(&Query::new("SELECT 1", Snapshot::default()))?;
        Ok(Self { folder, config, sabotage, runner: Arc::new(runner.into()) })
    }
}

impl Sql for Setup {
    fn ask(&mut self, query: &Query) -> Result<Answer, QueryError> {
        self.runner.lock().ask(query)
    }
}

pub struct Process {
    pub setup: Setup,
    pub writer: Arc<Writer>,
    pub workspace: Workspace,
    pub judge: RolloutJudge,
    pub starter: RolloutStarter,
}

impl Process {
    pub fn start(setup: &Setup) -> Result<Self> {
        let (writer, catalog) = (Writer::open(&setup.folder, &setup.config.harness)?, Catalog::open(&setup.folder)?);
        versions::declare(&catalog, &setup.config)?;
        let workspace = Workspace::new(Arc::clone(&setup.config), catalog, setup.clone());
        Ok(Self {
            setup: setup.clone(),
            writer: Arc::new(writer),
            workspace,
            judge: RolloutJudge::default(),
            starter: RolloutStarter::default(),
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.workspace.catalog
    }

    /// Loads the panes, and commits all that `fill` has put in the intake.
    pub fn flow(&self, workers: NonZeroUsize, fill: impl FnOnce(&Arc<Intake>) -> Result<()>) -> Result<()> {
        let (config, mut access) = (Arc::clone(&self.setup.config), self.writer.access(None)?);
        if self.setup.sabotage == Some(Sabotage::PositionsFirst) {
            access.committer = Some(Arc::new(PositionsFirst(Arc::clone(&self.writer), self.setup.folder.clone())));
        }
        let intake = Arc::new(Intake::new(Pacing { early_commit_gap: Duration::ZERO, ..Pacing::default() }));
        fill(&intake)?;
        intake.close();
        let classifier =
            Arc::new(Arc::new(Classifier::new(&config, &self.catalog().journal().config_versions()?)).into());
        let trials = Arc::new(Arc::new(self.catalog().journal().open_trials(&config)?).into());
        let (resets, live, network) = Default::default();
        Ok(Dataflow {
            access,
            config,
            classifier,
            trials,
            resets,
            clock: Clock::NewestStep,
            intake,
            live,
            network,
            workers,
        }
        .run()?)
    }
}

struct PositionsFirst(Arc<Writer>, Folder);

impl Committer<Sealed<FileHistory>> for PositionsFirst {
    fn commit(&self, commit: &Commit<Sealed<FileHistory>>) -> HistoryResult<()> {
        let catalog = rusqlite::Connection::open(self.1.path().join("catalog.sqlite"))?;
        for position in commit.progress.positions() {
            let offset = serde_json::to_string(&position.offset)?;
            catalog.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", [&position.key, &offset])?;
        }
        self.0.commit(commit)
    }
}
