//! Where the pipeline meets control: it reads what was decided from the store, and leaves word
//! there of whether it is catching up.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use rrsi_model::classify::Classifier;
use rrsi_model::config::Config;
use rrsi_model::rollout::Rollout;
use rrsi_operators::live::Live;
use rrsi_store::catalog::Catalog;
use rrsi_store::journal::EntryKind;

use super::flags::Flags;
use super::narration::Narrator;
use super::server::{Part, Server};

pub const STORE_POLL: Duration = Duration::from_millis(50);

pub struct StoreWatcher {
    server: Arc<Server>,
    catalog: Catalog,
    narrator: Narrator,
    /// These are as they were last seen or written.
    revision: Option<i64>,
    entry: i64,
    config: Option<Arc<Config>>,
    version_count: usize,
    is_catching_up: Option<bool>,
    open: Vec<Rollout>,
    /// The views of the dataflow that model scores were last offered to, and the number of the last.
    offered: (Weak<Live>, i64),
}

impl StoreWatcher {
    pub fn new(server: Arc<Server>, catalog: Catalog) -> Result<Self> {
        let entry = catalog.snapshot()?.journal;
        let narrator = Narrator::new(catalog.open_rollouts()?.into_iter().map(|open| open.value));
        let (revision, config, version_count, is_catching_up, open, offered) = Default::default();
        Ok(Self { server, catalog, narrator, revision, entry, config, version_count, is_catching_up, open, offered })
    }

    pub fn run(&mut self) {
        loop {
            std::thread::sleep(STORE_POLL);
            let problem = self.refresh().err().map(|error| format!("config is served as it was last read: {error:#}"));
            self.server.note_problem(Part::Store, problem);
        }
    }

    pub fn refresh(&mut self) -> Result<()> {
        let (revision, config) = (self.catalog.revision()?, Arc::clone(&self.server.site.borrow().config));
        let has_new_config = self.config.as_ref().is_none_or(|known| !Arc::ptr_eq(known, &config));
        if has_new_config || self.revision != Some(revision) {
            self.read_decisions(&config, has_new_config)?;
            (self.revision, self.config) = (Some(revision), Some(Arc::clone(&config)));
        }
        self.offer_model_scores(&config)?;
        let is_catching_up = self.server.source_status().is_behind;
        if self.is_catching_up != Some(is_catching_up) {
            self.catalog.set_catching_up(is_catching_up)?;
            self.is_catching_up = Some(is_catching_up);
        }
        Ok(())
    }

    /// The evaluator's scores join the arms of rollouts through the dataflow. A new one is offered them all again.
    fn offer_model_scores(&mut self, config: &Config) -> Result<()> {
        let trials = Arc::clone(&self.server.trials.read());
        let Some(live) = self.server.views().filter(|_| !trials.is_empty()) else { return Ok(()) };
        let after = if self.offered.0.as_ptr() == Arc::as_ptr(&live) { self.offered.1 } else { 0 };
        let last = self.catalog.last_model_score()?;
        for (agent, since) in trials.agents().filter(|_| last > after) {
            let min_auc = config.regularization.evaluator.min_auc.0;
            self.server.intake.offer_model_scores(self.catalog.trusted_scores(agent, since, after, min_auc)?);
        }
        self.offered = (Arc::downgrade(&live), last);
        Ok(())
    }

    fn read_decisions(&mut self, config: &Config, has_new_config: bool) -> Result<()> {
        let entries = self.catalog.entries_after(self.entry, u32::MAX)?;
        let has_news = has_new_config || !entries.is_empty();
        if has_news {
            self.open = self.catalog.open_rollouts()?.into_iter().map(|open| open.value).collect();
        }
        // The dataflow learns of a split and of its time limits before any session is served it.
        let trials = Arc::new(self.catalog.trials(&self.open, config)?);
        if trials != *self.server.trials.read() {
            self.server.cluster.iter().for_each(|cluster| cluster.share_trials(&trials));
            *self.server.trials.write() = trials;
        }
        let mut new_flags = None;
        if has_news {
            let versions = self.catalog.config_versions()?;
            if has_new_config || versions.len() != self.version_count {
                let classifier = Arc::new(Classifier::new(config, &versions));
                (*self.server.classifier.write(), self.version_count) = (classifier, versions.len());
                self.server.cluster.iter().for_each(|cluster| cluster.share_versions(&versions));
            }
            new_flags = Some(Flags::read(&self.catalog, config, &self.open, &versions)?);
        }
        let leases = self.catalog.leases()?;
        {
            let mut flags = self.server.flags.write();
            new_flags.into_iter().for_each(|new| *flags = new);
            flags.set_leases(&leases);
        }
        if has_new_config || entries.iter().any(|entry| entry.kind == EntryKind::BaselineReset) {
            self.server.intake.interrupt();
        }
        for entry in entries {
            self.entry = entry.entry;
            self.narrator.tell(&entry).into_iter().for_each(|line| tracing::info!("{line}"));
        }
        Ok(())
    }
}
