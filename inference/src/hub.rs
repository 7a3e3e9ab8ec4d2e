//! Finds a model's files: in a folder, or in the cache, to which it fetches them from Hugging Face.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hf_hub::{HFClientBuilder, HFError};

/// A model that is named with no revision is taken at this one, or else at `main` as it was first fetched.
/// Stored embeddings are comparable only while the model stays the same.
const PINNED: [(&str, &str); 1] = [("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")];
/// Few, since a recall may be waiting.
const RETRIES: usize = 1;
const NETWORKS: [&str; 2] = ["onnx/model.onnx", "model.onnx"];
const TOKENIZER: &str = "tokenizer.json";
const CONFIG: &str = "config.json";

pub struct ModelFiles {
    pub network: PathBuf,
    pub tokenizer: PathBuf,
    pub config: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn in_folder(folder: &Path) -> Result<ModelFiles> {
    let find = |names: &[&str]| names.iter().map(|name| folder.join(name)).find(|path| path.is_file());
    let need =
        |names: &[&str]| find(names).with_context(|| format!("{} has no {}", folder.display(), names.join(" or ")));
    Ok(ModelFiles { network: need(&NETWORKS)?, tokenizer: need(&[TOKENIZER])?, config: find(&[CONFIG]) })
}

/// A model is `owner/name`, `owner/name@revision`, or a folder that starts with `/` or `.`. A relative one starts at `base`.
pub fn find(model: &str, base: &Path) -> Result<ModelFiles> {
    if model.starts_with(['/', '.']) {
        return in_folder(&base.join(model));
    }
    let pinned = PINNED.iter().find(|(name, _)| *name == model).map_or("main", |(_, revision)| revision);
    let (repository, revision) = model.split_once('@').unwrap_or((model, pinned));
    let is_name = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    let names = repository.split_once('/').filter(|(owner, name)| [owner, name, revision].into_iter().all(is_name));
    let (owner, name) =
        names.context("it is neither owner/name on Hugging Face, nor a folder that starts with / or .")?;
    let cache = variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = cache.context("there is no home folder to keep it in; set XDG_CACHE_HOME")?.join("rrsi/models");
    let folder = cache.join(model);
    if !folder.exists() {
        fetch_into(&folder, owner, name, revision)
            .context("it cannot be fetched; with no network, name a folder that has it")?;
    }
    in_folder(&folder)
}

/// Links the files from Hugging Face's own cache. The folder appears whole or not at all, so `main` never moves under it.
fn fetch_into(folder: &Path, owner: &str, name: &str, revision: &str) -> Result<()> {
    let parent = folder.with_file_name("");
    std::fs::create_dir_all(&parent).with_context(|| format!("cannot make {}", parent.display()))?;
    let one_at_a_time = File::open(&parent)?;
    one_at_a_time.lock()?;
    if folder.exists() {
        return Ok(());
    }
    let is_offline =
        variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()));
    let repository = HFClientBuilder::new().retry_max_attempts(RETRIES).build_sync()?.model(owner, name);
    let partial = tempfile::tempdir_in(&parent)?;
    // False if there is no such file.
    let fetch = |file: &str| -> Result<bool> {
        let download = repository.download_file().filename(file).revision(revision).local_files_only(is_offline);
        let cached = match download.send() {
            Err(HFError::EntryNotFound { .. } | HFError::RepoNotFound { .. }) => return Ok(false),
            Err(HFError::LocalEntryNotFound { .. }) if is_offline => return Ok(false),
            cached => cached?.canonicalize()?,
        };
        let copy = partial.path().join(file.rsplit('/').next().unwrap_or(file));
        std::fs::hard_link(&cached, &copy).or_else(|_| std::fs::copy(&cached, &copy).map(drop))?;
        File::open(copy)?.sync_all()?;
        Ok(true)
    };
    let missing =
        if is_offline { "HF_HUB_OFFLINE is set, and the cache has no" } else { "there is no such model, or it has no" };
    ensure!(fetch(TOKENIZER)?, "{missing} {TOKENIZER}");
    fetch(CONFIG)?;
    ensure!(fetch(NETWORKS[0])? || fetch(NETWORKS[1])?, "{missing} {}", NETWORKS.join(" or "));
    Ok(std::fs::rename(partial.keep(), folder)?)
}
