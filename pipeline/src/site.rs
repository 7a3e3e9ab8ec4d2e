//! A data folder with its config: what every command works on.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use rrsi_model::config::Config;
use rrsi_sql::Runner;
use rrsi_store::folder::Folder;

use crate::cli::Folders;
use crate::config_folder;

const DEFAULT_CONFIG: &str = "rrsi-config";

pub struct Site {
    pub folder: Folder,
    pub config: Arc<Config>,
    pub config_path: Option<PathBuf>,
}

impl Site {
    pub fn load(folders: &Folders) -> Result<Self> {
        let config_path =
            folders.config.clone().or_else(|| Path::new(DEFAULT_CONFIG).exists().then(|| DEFAULT_CONFIG.into()));
        let config = Arc::new(config_folder::load(config_path.as_deref())?);
        Ok(Self { folder: Folder::new(&folders.data), config, config_path })
    }

    pub fn query_runner(&self) -> Result<Runner> {
        let mut command = Command::new(std::env::current_exe().context("cannot find this program to run SQL with")?);
        // Huge pages cost a short-lived process more to clear than they save, and count against its limit.
        command.arg("query-runner").env("MIMALLOC_ALLOW_THP", "0");
        Ok(Runner::new(command, self.folder.clone(), Arc::clone(&self.config)))
    }
}
