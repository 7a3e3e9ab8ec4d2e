//! Where the pipeline meets control: it reads what was decided from the store, and leaves word
//! there of whether it is catching up.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use rrsi_config::Config;
use rrsi_judge::rollout::Rollout;
use rrsi_operators::live::Live;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::EntryKind;

use crate::flags::Flags;
use crate::narration::Narrator;
use crate::server::{Part, Server};

const STORE_POLL: Duration = Duration::from_millis(50);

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
    confirmed_entry: Option<i64>,
    open: Vec<Rollout>,
    /// The views of the dataflow that model scores were last offered to, and the number of the last.
    offered: (Weak<Live>, i64),
}

impl StoreWatcher {
    pub fn new(server: Arc<Server>, catalog: Catalog) -> Result<Self> {
        let entry = catalog.snapshot()?.journal;
        let narrator = Narrator::new(catalog.journal().open_rollouts()?.into_iter().map(|open| open.value));
        Ok(Self {
            server,
            catalog,
            narrator,
            revision: None,
            entry,
            config: None,
            version_count: 0,
            is_catching_up: None,
            confirmed_entry: None,
            open: Vec::new(),
            offered: (Weak::new(), 0),
        })
    }

    pub fn run(&mut self) {
        loop {
            std::thread::sleep(STORE_POLL);
            let problem = self.refresh().err().map(|error| format!("config is served as it was last read: {error:#}"));
            self.server.note_problem(Part::Store, problem);
            self.note_failed_views();
        }
    }

    fn note_failed_views(&self) {
        let Some(live) = self.server.driver.views() else { return };
        let all = live.own.get().into_iter().flat_map(|own| &own.all);
        let failures =
            all.filter_map(|view| Some(format!("{} has failed: {}", view.definition().file, view.failure()?)));
        self.server.note_problem(Part::Views, failures.reduce(|first, next| format!("{first}; {next}")));
    }

    pub fn refresh(&mut self) -> Result<()> {
        let revision = self.catalog.revision()?;
        let config = Arc::clone(&self.server.context.borrow().config);
        let has_new_config = self.config.as_ref().is_none_or(|known| !Arc::ptr_eq(known, &config));
        if has_new_config || self.revision != Some(revision) {
            self.read_decisions(&config, has_new_config)?;
            self.revision = Some(revision);
            self.config = Some(Arc::clone(&config));
        }
        // A rollback waits for this, so it comes only after the flags have changed.
        if self.confirmed_entry != Some(self.entry) {
            self.catalog.mailbox().set_served_entry(self.entry)?;
            self.confirmed_entry = Some(self.entry);
            self.server.feed.news.send_replace(self.entry);
        }
        self.offer_model_scores(&config)?;
        let is_catching_up = self.server.driver.source_status().is_behind;
        if self.is_catching_up != Some(is_catching_up) {
            self.catalog.mailbox().set_catching_up(is_catching_up)?;
            self.is_catching_up = Some(is_catching_up);
        }
        Ok(())
    }

    /// The evaluator's scores join the arms of rollouts through the dataflow. A new one is offered them all again.
    fn offer_model_scores(&mut self, config: &Config) -> Result<()> {
        let trials = Arc::clone(&self.server.driver.trials.read());
        let Some(live) = self.server.driver.views().filter(|_| !trials.is_empty()) else { return Ok(()) };
        let after = if self.offered.0.as_ptr() == Arc::as_ptr(&live) { self.offered.1 } else { 0 };
        let last = self.catalog.memories().last_model_score()?;
        for (agent, since) in trials.agents().filter(|_| last > after) {
            let min_auc = config.regularization.evaluator.min_auc.0;
            self.server
                .driver
                .intake
                .offer_model_scores(self.catalog.memories().trusted_scores(agent, since, after, min_auc)?);
        }
        self.offered = (Arc::downgrade(&live), last);
        Ok(())
    }

    fn read_decisions(&mut self, config: &Arc<Config>, has_new_config: bool) -> Result<()> {
        let entries = self.catalog.journal().entries_after(self.entry, u32::MAX)?;
        let has_news = has_new_config || !entries.is_empty();
        if has_news {
            self.open = self.catalog.journal().open_rollouts()?.into_iter().map(|open| open.value).collect();
        }
        // The dataflow learns of a split and of its time limits before any session is served it.
        self.server.driver.set_trials(self.catalog.journal().trials(&self.open, config)?);
        let mut new_flags = None;
        if has_news {
            let versions = self.catalog.journal().config_versions()?;
            if has_new_config || versions.len() != self.version_count {
                self.server.driver.set_versions(config, &versions);
                self.version_count = versions.len();
            }
            new_flags = Some(Flags::read(&self.catalog, config, &self.open, &versions)?);
        }
        let leases = self.catalog.mailbox().leases()?;
        {
            let mut flags = self.server.flags.write();
            new_flags.into_iter().for_each(|new| *flags = new);
            flags.set_leases(&leases);
        }
        if has_new_config {
            self.server.driver.set_config(config);
        }
        // A view of the user's may count sessions by their outcome, which routine blanks change.
        let is_read = |kind| {
            kind == EntryKind::BaselineReset || (kind == EntryKind::RoutineBlanks && config.views_mention("sessions"))
        };
        if entries.iter().any(|entry| is_read(entry.kind)) {
            self.server.driver.intake.interrupt();
        }
        for entry in entries {
            self.entry = entry.entry;
            self.narrator.tell(&entry).into_iter().for_each(|line| {
                tracing::info!(entry = entry.entry, kind = entry.kind.name(), subject = entry.subject, "{line}")
            });
        }
        Ok(())
    }
}
