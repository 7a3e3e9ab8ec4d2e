//! A whole rrsi on a simulated clock: the dataflow, the store, the SQL anchors and control.

use std::num::NonZeroUsize;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::Rng;
use rand::rngs::StdRng;
use rrsi_config::{Config, ConfigFiles, ConfigVersion};
use rrsi_control::alerts::{Escalator, raise_alerts};
use rrsi_control::reflector::{Reflector, tune};
use rrsi_control::regulator::Retrier;
use rrsi_control::rollouts::{RolloutJudge, RolloutStarter};
use rrsi_control::versions;
use rrsi_formats::classify::Classifier;
use rrsi_memory::feedback::judge_servings;
use rrsi_model::intake::{Chunk, Framing};
use rrsi_model::time::{DAY, Time};
use rrsi_operators::intake::{Intake, Pacing};
use rrsi_operators::{Clock, CurrentClassifier, CurrentTrials, Dataflow, DataflowError};
use rrsi_sql::Runner;
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;
use rrsi_store::{Workspace, Writer};
use serde_json::Value;
use tempfile::TempDir;

use super::world::{Fault, TASKS};

pub const AGENT: &str = "support";
/// Sessions report their own cost. A model needs a price all the same before rrsi tries it.
const PRICES: &str = "models: {large: [{from: 2026-01-01, input: 5, output: 25}]}";
const TEMPLATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../config/templates");
/// Control has one round for each of these.
pub const ROUND: Duration = Duration::from_mins(30);
const REFLECT_EVERY: Duration = Duration::from_hours(1);

pub struct Fleet {
    pub workspace: Workspace,
    pub judge: RolloutJudge,
    pub starter: RolloutStarter,
    retrier: Retrier,
    reflector: Reflector,
    escalator: Escalator,
    pub now: Time,
    /// The one that works now.
    pub agent: String,
    pub config: Arc<Config>,
    intake: Arc<Intake>,
    classifier: Arc<CurrentClassifier>,
    trials: Arc<CurrentTrials>,
    dataflow: Option<JoinHandle<Result<(), DataflowError>>>,
    _folder: TempDir,
}

/// The built-in anchors, templates and thresholds. Only the time between rounds differs, and a session is whole when it is sent.
pub fn config(harness: &str) -> Result<Arc<Config>> {
    let pace = format!("rollout: {{check_seconds: {}, settle_seconds: 0}}", ROUND.as_secs());
    let fixed = rrsi_sql::BUILT_IN_ANCHORS.into_iter().chain([
        ("task_config.yaml", TASKS),
        ("regularization.yaml", &pace),
        ("harness_config.yaml", harness),
        ("prices.yaml", PRICES),
    ]);
    let mut files: ConfigFiles = fixed.map(|(name, text)| (name.to_owned(), text.to_owned())).collect();
    for template in std::fs::read_dir(TEMPLATES)? {
        let template = template?;
        files
            .insert(format!("templates/{}", template.file_name().display()), std::fs::read_to_string(template.path())?);
    }
    Ok(Arc::new(Config::parse(&files)?))
}

impl Fleet {
    pub fn start(config: &Arc<Config>) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let folder = Folder::new(scratch.path().join("data"));
        let history = Arc::new(Writer::open(&folder, &config.harness)?);
        let catalog = Catalog::open(&folder)?;
        versions::declare(&catalog, config)?;
        let intake = Arc::new(Intake::new(Pacing { early_commit_gap: Duration::ZERO, ..Pacing::default() }));
        let classifier = Arc::new(CurrentClassifier::new(Arc::new(Classifier::new(config, &[]))));
        let trials = Arc::<CurrentTrials>::default();
        let dataflow = Dataflow {
            access: history.access(None)?,
            config: Arc::clone(config),
            classifier: Arc::clone(&classifier),
            trials: Arc::clone(&trials),
            resets: Default::default(),
            clock: Clock::NewestStep,
            intake: Arc::clone(&intake),
            live: Arc::default(),
            network: Arc::default(),
            workers: NonZeroUsize::MIN,
        };
        let mut runner = crate::rrsi()?;
        runner.arg("query-runner");
        let workspace = Workspace::new(Arc::clone(config), catalog, Runner::new(runner, folder, Arc::clone(config)));
        // Ahead of the real clock, which stamps the declared config.
        let now = Time::now().floor(DAY) + 2 * DAY;
        let dataflow = Some(std::thread::spawn(|| dataflow.run()));
        Ok(Self {
            workspace,
            judge: RolloutJudge::default(),
            starter: RolloutStarter::default(),
            retrier: Retrier::default(),
            reflector: Reflector::default(),
            escalator: Escalator::default(),
            now,
            agent: AGENT.into(),
            config: Arc::clone(config),
            intake,
            classifier,
            trials,
            dataflow,
            _folder: scratch,
        })
    }

    pub fn promoted(&self) -> Result<ConfigVersion> {
        Ok(self.workspace.catalog.journal().promoted(&self.agent)?.context("the agent is declared")?.value.config)
    }

    /// Spreads the sessions over this time, each on the config of its arm, and commits them.
    pub fn work(&mut self, fault: &Fault, time: Duration, sessions: u32, random: &mut StdRng) -> Result<()> {
        self.work_by(time, sessions, random, |_, config, promoted, random| {
            Ok(fault.session(config, promoted, random).steps)
        })
    }

    /// `act` gets a session's id, its config and the promoted one, and gives its steps.
    pub fn work_by(
        &mut self,
        time: Duration,
        sessions: u32,
        random: &mut StdRng,
        mut act: impl FnMut(&str, &ConfigVersion, &ConfigVersion, &mut StdRng) -> Result<Vec<Value>>,
    ) -> Result<()> {
        let promoted = self.promoted()?;
        let known = self.workspace.catalog.journal().config_versions()?;
        let open = Vec::from_iter(self.workspace.catalog.journal().open_rollouts()?.into_iter().map(|open| open.value));
        let splits = open.iter().filter(|rollout| rollout.phase.has_split() && rollout.agent == self.agent);
        let named = |version: &str| known.iter().find(|config| config.version == version);
        let trial = splits
            .max_by_key(|rollout| rollout.phase)
            .and_then(|rollout| Some((rollout.split(), named(&rollout.version)?, named(&rollout.base_version)?)));
        *self.trials.write() = Arc::new(self.workspace.catalog.journal().trials(&open, &self.config)?);
        *self.classifier.write() = Arc::new(Classifier::new(&self.config, &known));

        let mut lines = Vec::new();
        let mut count = 0;
        for number in 1..=sessions {
            let id = format!("{:x}", random.random::<u64>());
            let ended = self.now + time * number / sessions;
            let config = trial.map_or(&promoted, |(split, tried, base)| if split.tries(&id) { tried } else { base });
            for mut step in act(&id, config, &promoted, random)? {
                step["session_id"] = id.as_str().into();
                step["timestamp"] = ended.0.into();
                step["agent"] = self.agent.as_str().into();
                step["config_version"] = config.version.as_str().into();
                serde_json::to_writer(&mut lines, &step)?;
                lines.push(b'\n');
                count += 1;
            }
        }
        self.now = self.now + time;
        self.workspace.simulated_now = Some(self.now);
        let chunk = Chunk {
            arrived: self.now,
            ..Chunk::new(0, "simulation".into(), lines, Framing::Lines { first: 1, count }, None)
        };
        let (committed, commit) = mpsc::channel();
        self.intake.push_awaited(chunk, move |tally| drop(committed.send(tally)))?;
        let tally = commit.recv().context("the dataflow failed")?;
        ensure!(tally.accepted == count as u64, "not every step was accepted: {tally:?}");
        Ok(())
    }

    /// What the loops of control do, one after another.
    pub fn control_round(&mut self) -> Result<()> {
        self.judge.check_rollouts(&mut self.workspace)?;
        while judge_servings(&mut self.workspace)? {}
        self.retrier.retry_put_off(&mut self.workspace)?;
        // Planning their SQL is most of the simulation's time.
        if self.now.floor(REFLECT_EVERY) == self.now {
            let broken = self.reflector.reflect(&mut self.workspace)?.template_errors;
            ensure!(broken.is_empty(), "{broken:?}");
            tune(&mut self.workspace)?;
            raise_alerts(&mut self.workspace)?;
        }
        self.starter.start_rollouts(&mut self.workspace)?;
        Ok(self.escalator.escalate_refusals(&mut self.workspace)?)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.intake.close();
        drop(self.dataflow.take().map(JoinHandle::join));
    }
}
