//! Reads a config folder over the built-in anchors and templates.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rrsi_support::encoding::read_text;
use walkdir::WalkDir;

use crate::{ConfigFiles, IMPORTED_PRICES_FILE};

const MAX_FILE_BYTES: u64 = 16 << 20;

macro_rules! compiled_in {
    ($($path:literal),+) => {
        [$(($path, include_str!(concat!("../", $path)))),+]
    };
}

/// What `rrsi init` writes. They state the defaults, and change none.
pub const STARTER_FILES: [(&str, &str); 4] =
    compiled_in!("task_config.yaml", "regularization.yaml", "harness_config.yaml", "prices.yaml");

const BUILT_IN_TEMPLATES: [(&str, &str); 8] = compiled_in!(
    "templates/adjust_timeout.yaml",
    "templates/back_off.yaml",
    "templates/back_off_model.yaml",
    "templates/raise_max_tokens.yaml",
    "templates/retry_empty_output.yaml",
    "templates/retry_model_call.yaml",
    "templates/retry_transient_error.yaml",
    "templates/upgrade_model.yaml"
);

pub fn read(folder: Option<&Path>, built_in_anchors: &[(&str, &str)]) -> Result<ConfigFiles> {
    let built_in = built_in_anchors.iter().copied().chain(BUILT_IN_TEMPLATES);
    let mut files: ConfigFiles = built_in.map(|(path, text)| (path.to_owned(), text.to_owned())).collect();
    for (name, path) in folder.map(list).transpose()?.unwrap_or_default() {
        files.insert(name, read_file(&path)?);
    }
    Ok(files)
}

pub fn read_file(path: &Path) -> Result<String> {
    let text = File::open(path).map_err(Into::into).and_then(|file| read_text(file, MAX_FILE_BYTES));
    text.with_context(|| path.display().to_string())
}

/// Each file with the name that it goes by. Notes, backups and hidden files are left alone. A YAML
/// file with an unknown name is listed, so that a misspelt one is an error and not a silent default.
pub fn list(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    ensure!(folder.is_dir(), "there is no config folder {0}; `rrsi init {0}` writes one", folder.display());
    let imported = folder.join(IMPORTED_PRICES_FILE);
    let mut files = Vec::from_iter(imported.try_exists()?.then(|| (IMPORTED_PRICES_FILE.to_owned(), imported)));
    for (subfolder, extensions) in
        [("", &["yaml", "yml"][..]), ("anchors/", &["sql"]), ("templates/", &["yaml", "yml"]), ("tables/", &["csv"])]
    {
        if !folder.join(subfolder).try_exists()? {
            continue;
        }
        for entry in WalkDir::new(folder.join(subfolder)).min_depth(1).max_depth(1).sort_by_file_name() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy();
            let Some((stem, extension)) = name.rsplit_once('.').filter(|_| !name.starts_with('.')) else { continue };
            if extensions.contains(&extension.to_ascii_lowercase().as_str()) {
                files.push((format!("{subfolder}{stem}.{}", extensions[0]), entry.path().to_owned()));
            }
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    #[test]
    fn the_starter_files_state_the_defaults() {
        let folder = tempfile::tempdir().unwrap();
        STARTER_FILES.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let as_json = |mut config: Config| {
            config.regularization.anchors.retain(|_, switch| *switch != crate::Switch::On);
            serde_json::json!(config)
        };
        let built_in =
            ["schema", "safety", "simplicity", "utility", "budget", "review"].map(|name| format!("anchors/{name}.sql"));
        let built_in = built_in.each_ref().map(|path| (path.as_str(), "SELECT 1"));
        let load = |folder| Config::parse(&read(folder, &built_in).unwrap()).unwrap();
        assert_eq!(as_json(load(Some(folder.path()))), as_json(load(None)));
    }
}
