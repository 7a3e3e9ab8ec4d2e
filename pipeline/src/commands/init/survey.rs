//! What a log shows about its agents and tools. The log goes through the whole pipeline, into a
//! folder that is thrown away, so that the survey sees what `ingest` will see.

use std::collections::BTreeMap;

use anyhow::Result;
use rrsi_config::{Config, Tasks};
use rrsi_decisions::query::Sql;
use rrsi_model::record::DEFAULT_LABEL;
use rrsi_server::AppContext;
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;
use serde::Deserialize;

use crate::cli::{Folders, Init, ReadOptions};
use crate::reading::read;

/// Blank output is routine for a tool that gives it this often.
const ROUTINE_SHARE: f64 = 0.05;
const ROUTINE_CALLS: u64 = 5;
const MIN_CLUSTERED_TIMEOUTS: u64 = 3;

#[derive(Default)]
pub struct LogSurvey {
    pub agents: BTreeMap<String, Agent>,
}

#[derive(Default)]
pub struct Agent {
    pub capabilities: Vec<String>,
    pub tools: Vec<Tool>,
}

#[derive(Deserialize)]
pub struct Tool {
    agent: String,
    #[serde(rename = "tool")]
    pub name: String,
    pub calls: u64,
    pub blanks: u64,
    /// Of the tool of this name, by all agents.
    calls_by_all: u64,
    blanks_by_all: u64,
    pub timeouts: u64,
    pub clustered: u64,
    cluster_start_ms: Option<f64>,
    longest_success_ms: Option<f64>,
}

#[derive(Deserialize)]
struct Capability {
    agent: String,
    capability: String,
}

impl LogSurvey {
    pub fn of(arguments: &Init) -> Result<Self> {
        // A folder begun by hand may hold the Kafka settings that reading needs.
        let config = arguments.folders.config.iter().chain([&arguments.folder]).find(|folder| folder.is_dir()).cloned();
        let scratch = tempfile::Builder::new().prefix("rrsi-init-").tempdir()?;
        let loaded = Folders { data: scratch.path().into(), config }.load()?;
        let mut config = Config { tasks: Tasks::default(), ..Config::clone(&loaded.config) };
        // This history is thrown away, so none of it may go to shared storage.
        config.harness.storage.shared = None;
        let context = AppContext { folder: Folder::new(scratch.path().join("data")), config: config.into(), ..loaded };
        read(&context, &arguments.from, ReadOptions::default(), 1)?.check_sources()?;

        let mut sql = context.query_runner();
        let snapshot = Catalog::open_to_read(&context.folder)?.snapshot()?;
        let mut survey = Self::default();
        for row in
            sql.rows::<Capability>("SELECT DISTINCT agent, capability FROM steps ORDER BY capability", snapshot)?
        {
            let capabilities = &mut survey.agents.entry(row.agent).or_default().capabilities;
            capabilities.extend(Some(row.capability).filter(|name| name != DEFAULT_LABEL));
        }
        for tool in sql.rows::<Tool>(include_str!("tools.sql"), snapshot)? {
            survey.agents.entry(tool.agent.clone()).or_default().tools.push(tool);
        }
        Ok(survey)
    }
}

impl Tool {
    /// An agent just under the mark is judged with the others that have the same tool.
    pub fn blanks_are_routine(&self) -> bool {
        let is_routine =
            |blanks: u64, calls: u64| blanks >= ROUTINE_CALLS && blanks as f64 >= ROUTINE_SHARE * calls as f64;
        let own_share_is_near = self.blanks as f64 >= ROUTINE_SHARE / 2.0 * self.calls as f64;
        is_routine(self.blanks, self.calls) || (own_share_is_near && is_routine(self.blanks_by_all, self.calls_by_all))
    }

    /// The limit that most timeouts ran into, if no successful call ran past it.
    pub fn time_limit_ms(&self) -> Option<u64> {
        let start = self
            .cluster_start_ms
            .filter(|_| self.clustered >= MIN_CLUSTERED_TIMEOUTS && 2 * self.clustered > self.timeouts)?;
        // People set round limits, and a call that hits one takes a moment more to end.
        let unit = 10f64.powf((start.log10().floor() - 1.0).max(0.0));
        let round = (start / unit + 0.1).floor() * unit;
        let clears_successes =
            |limit: &f64| *limit >= 1.0 && self.longest_success_ms.is_none_or(|longest| longest <= *limit);
        [round, start.floor()].into_iter().find(clears_successes).map(|limit| limit as u64)
    }
}
