//! Reads a config folder over the built-in anchors and templates.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rrsi_model::config::{Config, ConfigFiles};
use walkdir::WalkDir;

use crate::text::read_text;

const MAX_FILE_BYTES: u64 = 16 << 20;

macro_rules! compiled_in {
    ($($path:literal),+) => {
        [$(($path, include_str!(concat!("../../config/", $path)))),+]
    };
}

/// What `rrsi init` writes. They state the defaults, and change none.
pub const STARTER_FILES: [(&str, &str); 4] =
    compiled_in!("task_config.yaml", "regularization.yaml", "harness_config.yaml", "prices.yaml");

const BUILT_IN_TEMPLATES: [(&str, &str); 4] = compiled_in!(
    "templates/adjust_timeout.yaml",
    "templates/retry_empty_output.yaml",
    "templates/retry_transient_error.yaml",
    "templates/upgrade_model.yaml"
);

pub fn load(folder: Option<&Path>) -> Result<Config> {
    let built_in = rrsi_sql::BUILT_IN_ANCHORS.into_iter().chain(BUILT_IN_TEMPLATES);
    let mut files: ConfigFiles = built_in.map(|(path, text)| (path.to_owned(), text.to_owned())).collect();
    let Some(folder) = folder else { return Ok(Config::parse(&files)?) };
    ensure!(folder.is_dir(), "there is no config folder {0}; `rrsi init {0}` writes one", folder.display());
    let parsed = read_files(folder, &mut files).and_then(|()| check(Config::parse(&files)?));
    parsed.with_context(|| format!("in the config folder {}", folder.display()))
}

fn check(config: Config) -> Result<Config> {
    rrsi_control::check_templates(&config)?;
    for name in config.tables.keys() {
        ensure!(!rrsi_sql::is_built_in_table(name), "tables/{name}.csv: `{name}` is a built-in table; rename the file");
    }
    Ok(config)
}

/// Notes, backups and hidden files are left alone. A YAML file with an unknown name is read,
/// so that a misspelt one is an error and not a silent default.
fn read_files(folder: &Path, files: &mut ConfigFiles) -> Result<()> {
    for (subfolder, extensions) in
        [("", &["yaml", "yml"][..]), ("anchors/", &["sql"]), ("templates/", &["yaml", "yml"]), ("tables/", &["csv"])]
    {
        if !folder.join(subfolder).try_exists()? {
            continue;
        }
        for entry in WalkDir::new(folder.join(subfolder)).min_depth(1).max_depth(1) {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy();
            let Some((stem, extension)) = name.rsplit_once('.').filter(|_| !name.starts_with('.')) else { continue };
            let extension = extension.to_ascii_lowercase();
            if extensions.contains(&extension.as_str()) {
                let path = format!("{subfolder}{stem}.{}", extensions[0]);
                let text =
                    File::open(entry.path()).map_err(Into::into).and_then(|file| read_text(file, MAX_FILE_BYTES));
                files.insert(path, text.with_context(|| format!("{subfolder}{name}"))?);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_starter_files_state_the_defaults() {
        let folder = tempfile::tempdir().unwrap();
        STARTER_FILES.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let as_json = |mut config: Config| {
            config.regularization.anchors.retain(|_, is_on| !*is_on);
            serde_json::json!(config)
        };
        assert_eq!(as_json(load(Some(folder.path())).unwrap()), as_json(load(None).unwrap()));
    }
}
