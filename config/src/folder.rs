//! Reads a config folder over the built-in anchors and templates.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rrsi_support::encoding::printable;
use rrsi_support::encoding::read_text;
use walkdir::DirEntry;
use walkdir::WalkDir;

use crate::lookup::LookupFile;
use crate::{ConfigFiles, IMPORTED_PRICES_FILE};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_TABLE_BYTES: u64 = 128 << 20;
/// Each subfolder with the extensions that are read in it.
const READ: [(&str, &[&str]); 7] = [
    ("", &["yaml", "yml"]),
    ("anchors/", &["sql"]),
    ("views/", &["sql"]),
    ("metrics/", &["sql"]),
    ("monitors/", &["sql"]),
    ("templates/", &["yaml", "yml"]),
    ("tables/", &["csv", "parquet"]),
];
/// Outside those subfolders, only a file of these kinds can have been meant for rrsi.
const CONFIG_LIKE: [&str; 7] = ["sql", "csv", "tsv", "parquet", "xlsx", "yaml", "yml"];
/// Of the test cases beside a `.sql` file.
pub const CASE_ENDINGS: [&str; 2] = [".test.yaml", ".test.yml"];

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
        let text = if name.starts_with("tables/") { read_table(&name, &path) } else { read_file(&path) };
        files.insert(name, text?);
    }
    Ok(files)
}

pub fn read_file(path: &Path) -> Result<String> {
    let text = File::open(path).map_err(Into::into).and_then(|file| read_text(file, MAX_FILE_BYTES));
    text.with_context(|| path.display().to_string())
}

fn read_table(name: &str, path: &Path) -> Result<String> {
    let read = || {
        let file = File::open(path)?;
        ensure!(
            file.metadata()?.len() <= MAX_TABLE_BYTES,
            "it is larger than the limit of {} MiB",
            MAX_TABLE_BYTES >> 20
        );
        match name.ends_with(".parquet") {
            true => Ok(LookupFile::parquet_as_text(&std::fs::read(path)?)),
            false => read_text(file, MAX_TABLE_BYTES),
        }
    };
    read().with_context(|| path.display().to_string())
}

/// A warning for each file that looks meant for rrsi, and that it does not read.
pub fn ignored(folder: &Path) -> Result<Vec<String>> {
    let listed = Vec::from_iter(list(folder)?.into_iter().map(|(_, path)| path));
    let is_walked = |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || !(is_hidden || entry.path().join("catalog.sqlite").exists())
    };
    let mut warnings = Vec::new();
    let entries = WalkDir::new(folder).max_depth(3).follow_links(true).sort_by_file_name().into_iter();
    // What cannot be listed is no config file either.
    for entry in entries.filter_entry(is_walked).flatten().filter(|entry| entry.file_type().is_file()) {
        let name = entry.path().strip_prefix(folder)?.to_string_lossy().into_owned();
        let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default();
        let has_sql = |stem: &str| listed.contains(&folder.join(format!("{stem}.sql")));
        let is_cases = CASE_ENDINGS
            .iter()
            .filter_map(|ending| name.strip_suffix(ending))
            .any(|stem| stem.starts_with("anchors/") || has_sql(stem));
        if listed.iter().any(|path| path == entry.path()) || is_cases || extension == "md" {
            continue;
        }
        let advice = match READ[1..].iter().find(|(subfolder, _)| name.starts_with(subfolder)) {
            Some((subfolder, extensions)) => format!("there rrsi reads {subfolder}NAME.{}", extensions.join(" or .")),
            None if CONFIG_LIKE.contains(&extension.as_str()) => {
                format!(
                    "rrsi reads such files in {}",
                    Vec::from_iter(READ[1..].iter().map(|(subfolder, _)| *subfolder)).join(", ")
                )
            }
            None => continue,
        };
        warnings.push(format!("{} is ignored: {advice}", printable(&entry.path().to_string_lossy())));
    }
    Ok(warnings)
}

/// Each file with the name that it goes by. Notes, backups and hidden files are left alone. A YAML
/// file with an unknown name is listed, so that a misspelt one is an error and not a silent default.
pub fn list(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    ensure!(folder.is_dir(), "there is no config folder {0}; `rrsi init {0}` writes one", folder.display());
    let imported = folder.join(IMPORTED_PRICES_FILE);
    let mut files = Vec::from_iter(imported.try_exists()?.then(|| (IMPORTED_PRICES_FILE.to_owned(), imported)));
    for (subfolder, extensions) in READ {
        if !folder.join(subfolder).try_exists()? {
            continue;
        }
        for entry in WalkDir::new(folder.join(subfolder)).min_depth(1).max_depth(1).sort_by_file_name() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy();
            let Some((stem, extension)) = name.rsplit_once('.').filter(|_| !name.starts_with('.')) else { continue };
            let extension = extension.to_ascii_lowercase();
            if extensions.contains(&extension.as_str()) {
                files
                    .push((format!("{subfolder}{stem}.{}", extension.replace("yml", "yaml")), entry.path().to_owned()));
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
