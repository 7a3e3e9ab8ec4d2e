//! Finds a model's files: in a folder, or in the cache, to which it fetches them from Hugging Face.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

const HUB: &str = "https://huggingface.co";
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

/// A model is `owner/name`, or a folder that starts with `/` or `.`. A relative one starts at `base`.
pub fn find(model: &str, base: &Path) -> Result<ModelFiles> {
    if model.starts_with(['/', '.']) {
        return in_folder(&base.join(model));
    }
    let is_name = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    let is_valid = model.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name));
    ensure!(is_valid, "it is neither owner/name on Hugging Face, nor a folder that starts with / or .");
    let cache = variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = cache.context("there is no home folder to keep it in; set XDG_CACHE_HOME")?.join("rrsi/models");
    let folder = cache.join(model);
    if !folder.exists() {
        fetch_into(&folder, model).context("it cannot be fetched; with no network, name a folder that has it")?;
    }
    in_folder(&folder)
}

/// The folder appears whole, or not at all.
fn fetch_into(folder: &Path, model: &str) -> Result<()> {
    let owner = folder.with_file_name("");
    std::fs::create_dir_all(&owner).with_context(|| format!("cannot make {}", owner.display()))?;
    let turn = File::open(&owner)?;
    turn.lock()?;
    if folder.exists() {
        return Ok(());
    }
    let (partial, tls) = (tempfile::tempdir_in(&owner)?, TlsConfig::builder().provider(TlsProvider::NativeTls));
    let settings = Agent::config_builder().tls_config(tls.root_certs(RootCerts::PlatformVerifier).build());
    let (soon, at_last) = (Some(Duration::from_secs(30)), Some(Duration::from_hours(1)));
    let agent: Agent =
        settings.timeout_connect(soon).timeout_recv_response(soon).timeout_global(at_last).build().into();
    let fetch = |file: &str| download(&agent, model, file, partial.path());
    ensure!(fetch(TOKENIZER)?, "there is no such model, or it has no {TOKENIZER}");
    fetch(CONFIG)?;
    if !fetch(NETWORKS[0])? && !fetch(NETWORKS[1])? {
        bail!("it has no {}", NETWORKS.join(" or "));
    }
    Ok(std::fs::rename(partial.keep(), folder)?)
}

/// False if there is no such file.
fn download(agent: &Agent, model: &str, file: &str, folder: &Path) -> Result<bool> {
    let hub = variable("HF_ENDPOINT").unwrap_or(HUB.into());
    let request = agent.get(format!("{}/{model}/resolve/main/{file}", hub.trim_end_matches('/')));
    let request = variable("HF_TOKEN")
        .iter()
        .fold(request, |request, token| request.header("Authorization", format!("Bearer {token}")));
    let body = match request.call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        reply => reply?.into_body(),
    };
    let style = ProgressStyle::with_template("{prefix} {bar:24} {bytes} of {total_bytes} {elapsed}")?;
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    let bar = bar.with_prefix(format!("{model}: {file}")).with_finish(ProgressFinish::AndClear);
    let mut copy = File::create(folder.join(file.rsplit('/').next().unwrap_or(file)))?;
    std::io::copy(&mut bar.wrap_read(body.into_reader()), &mut copy)?;
    Ok(copy.sync_all().map(|()| true)?)
}
