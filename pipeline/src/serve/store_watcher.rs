//! Where the pipeline meets control: it reads what was decided from the store, and leaves word
//! there of whether it is catching up.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rrsi_model::classify::Classifier;
use rrsi_model::config::Config;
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
}

impl StoreWatcher {
    pub fn new(server: Arc<Server>, catalog: Catalog) -> Result<Self> {
        let entry = catalog.snapshot()?.journal;
        let narrator = Narrator::new(catalog.open_rollouts()?.into_iter().map(|open| open.value));
        let (revision, config, version_count, is_catching_up) = Default::default();
        Ok(Self { server, catalog, narrator, revision, entry, config, version_count, is_catching_up })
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
            (self.revision, self.config) = (Some(revision), Some(config));
        }
        let is_catching_up = self.server.source_status().is_behind;
        if self.is_catching_up != Some(is_catching_up) {
            self.catalog.set_catching_up(is_catching_up)?;
            self.is_catching_up = Some(is_catching_up);
        }
        Ok(())
    }

    fn read_decisions(&mut self, config: &Config, has_new_config: bool) -> Result<()> {
        let entries = self.catalog.entries_after(self.entry, u32::MAX)?;
        let mut new_flags = None;
        if has_new_config || !entries.is_empty() {
            let versions = self.catalog.config_versions()?;
            // Before the flags, so that no step can come with a version whose time limits are unknown.
            if has_new_config || versions.len() != self.version_count {
                let classifier = Arc::new(Classifier::new(config, &versions));
                (*self.server.classifier.write(), self.version_count) = (classifier, versions.len());
                self.server.cluster.iter().for_each(|cluster| cluster.share_versions(&versions));
            }
            new_flags = Some(Flags::read(&self.catalog, config, &versions)?);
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
