//! A data folder with its config: what every command works on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rrsi_config::{Config, ConfigFiles, ENVIRONMENT, ModelSettings, Switch, is_setting};
use rrsi_config::{METRIC_TABLE_PREFIX, SqlKind};
use rrsi_sql::Runner;
use rrsi_store::Workspace;
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;
use rrsi_support::log;
use tempfile::TempDir;

pub const DEFAULT_CONFIG: &str = "rrsi-config";

#[derive(Clone)]
pub struct AppContext {
    pub folder: Folder,
    pub config: Arc<Config>,
    /// What `config` was parsed from.
    pub config_files: Arc<ConfigFiles>,
    pub config_path: Option<PathBuf>,
    /// Found once: after an upgrade in place, a running process no longer has a path.
    pub program: PathBuf,
    /// The environment variables that are settings.
    pub variables: BTreeMap<String, String>,
}

impl AppContext {
    /// Its config is not read until [`Self::reload`].
    pub fn new(data: &Path, config_path: Option<PathBuf>) -> Result<Self> {
        let config_path = config_path.or_else(|| Path::new(DEFAULT_CONFIG).exists().then(|| DEFAULT_CONFIG.into()));
        let program = std::env::current_exe().context("cannot find this program to run SQL with")?;
        let all = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
        // Compose and Kubernetes pass a variable that is not set as an empty one.
        let variables = all.filter(|(name, value)| is_setting(name) && !value.is_empty()).collect();
        let folder = Folder::new(data);
        Ok(Self {
            folder,
            config: Default::default(),
            config_files: Default::default(),
            config_path,
            program,
            variables,
        })
    }

    /// With no history and the default config, for as long as the folder is kept.
    pub fn empty() -> Result<(TempDir, Self)> {
        let scratch = tempfile::tempdir()?;
        let context = Self::new(scratch.path(), None)?;
        let context = Self { config_path: None, variables: BTreeMap::new(), ..context }.reload()?;
        Ok((scratch, context))
    }

    /// With the config as its folder holds it now.
    pub fn reload(&self) -> Result<Self> {
        let mut files = rrsi_config::folder::read(self.config_path.as_deref(), &rrsi_sql::BUILT_IN_ANCHORS)?;
        if !self.variables.is_empty() {
            files.insert(ENVIRONMENT.into(), serde_json::to_string(&self.variables)?);
        }
        let reloaded = self.with_files(files);
        match &self.config_path {
            Some(path) => reloaded.with_context(|| format!("in the config folder {}", path.display())),
            None => reloaded,
        }
    }

    pub fn with_files(&self, files: ConfigFiles) -> Result<Self> {
        Ok(Self { config: Arc::new(parse_config(&files)?), config_files: Arc::new(files), ..self.clone() })
    }

    /// A mistyped `--data` must not make a new folder.
    pub fn expect_data(&self) -> Result<&Folder> {
        ensure!(
            self.folder.has_catalog()?,
            "{} is not a data folder of rrsi; name it with --data",
            self.folder.path().display()
        );
        Ok(&self.folder)
    }

    /// This program, as a helper process.
    pub fn helper(&self, name: &str) -> Command {
        let mut command = Command::new(&self.program);
        // Huge pages cost a small process more to clear than they save, and count against a query's limit.
        command.arg(name).env("MIMALLOC_ALLOW_THP", "0");
        let log::Settings { is_json, level } = log::settings();
        command.env("RRSI_LOG_FORMAT", if is_json { "json" } else { "text" }).env("RRSI_LOG_LEVEL", level.to_string());
        command
    }

    pub fn query_runner(&self) -> Runner {
        self.query_runner_under(&self.config)
    }

    pub fn query_runner_under(&self, config: &Arc<Config>) -> Runner {
        Runner::new(self.helper("query-runner"), self.folder.clone(), Arc::clone(config))
    }

    pub fn models(&self) -> rrsi_inference::Runner {
        self.model_runner(&self.config.harness.models, &[])
    }

    /// For work that nobody waits for.
    pub fn background_models(&self, settings: &ModelSettings) -> rrsi_inference::Runner {
        self.model_runner(settings, &["--background"])
    }

    fn model_runner(&self, settings: &ModelSettings, options: &[&str]) -> rrsi_inference::Runner {
        let mut command = self.helper("model-runner");
        command.args(options);
        rrsi_inference::Runner::new(command, settings.clone(), self.config_path.clone().unwrap_or_default())
    }

    /// The fault of each of the user's own files of SQL that cannot run, by its kind and name.
    pub fn broken_sql(&self) -> Result<BTreeMap<(SqlKind, String), String>> {
        let mut runner = self.query_runner();
        let snapshot = Catalog::open_to_read(&self.folder)?.snapshot()?;
        let anchors = self.config.active_anchors().filter(|(_, sql)| !rrsi_sql::is_built_in_anchor(sql));
        let others = [SqlKind::View, SqlKind::Metric, SqlKind::Monitor].into_iter();
        let others = others.flat_map(|kind| self.config.sql_of(kind).keys().map(move |name| (kind, name.as_str())));
        let fault =
            |(kind, name): (SqlKind, &str)| Some(((kind, name.to_owned()), runner.check(kind, name, snapshot).err()?));
        Ok(anchors.map(|(name, _)| (SqlKind::Anchor, name)).chain(others).filter_map(fault).collect())
    }

    /// What that fault means for suggestions.
    pub fn warning_of(&self, ((kind, name), fault): (&(SqlKind, String), &String)) -> String {
        match kind {
            SqlKind::Anchor if self.config.switch_of(name) == Switch::Shadow => {
                format!("an anchor in shadow cannot run: {fault}")
            }
            SqlKind::Anchor => format!("an anchor holds every suggestion until it is mended: {fault}"),
            SqlKind::Metric if self.config.regularization.metrics.contains_key(name) => {
                format!("a metric holds every promotion until it is mended: {fault}")
            }
            _ => format!("a {} cannot run: {fault}", kind.noun()),
        }
    }

    /// A warning for each file in the config folder that rrsi does not read.
    pub fn ignored_files(&self) -> Vec<String> {
        self.config_path.iter().flat_map(|folder| rrsi_config::folder::ignored(folder).unwrap_or_default()).collect()
    }

    pub fn workspace(&self, catalog: Catalog) -> Workspace {
        Workspace::new(Arc::clone(&self.config), catalog, self.query_runner())
    }
}

/// With the checks that need other crates than the config's.
fn parse_config(files: &ConfigFiles) -> Result<Config> {
    let config = Config::parse(files)?;
    rrsi_control::check_config(&config)?;
    let tables = config.tables.iter().map(|(name, file)| (name, file.path(name)));
    for (name, file) in tables.chain(config.views.keys().map(|name| (name, SqlKind::View.path(name)))) {
        let is_metric = name.strip_prefix(METRIC_TABLE_PREFIX).is_some_and(|name| config.metrics.contains_key(name));
        ensure!(!rrsi_sql::is_built_in_table(name), "{file}: `{name}` is a built-in table; rename the file");
        ensure!(!is_metric, "{file}: `{name}` is the table of a metric; rename the file");
    }
    config.tables.iter().try_for_each(|(name, file)| rrsi_sql::check_lookup(name, file)).map_err(anyhow::Error::msg)?;
    Ok(config)
}
