//! The child's side of a model runner: answers until its input ends. A model is loaded when it is first needed.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rrsi_model::config::ModelSettings;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::classifier::Classifier;
use crate::embedder::embed;
use crate::hub::find;
use crate::network::Network;

/// So that not every recall waits for a network that is not there.
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// The child's exit code.
pub const OUT_OF_TIME: i32 = 3;

#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub settings: ModelSettings,
    /// Where a relative folder starts.
    pub base: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Embed(String),
    Classify(String),
}

/// A model, or why and when it failed to load.
type Slot<T> = Option<Result<T, (String, Instant)>>;

#[derive(Default)]
struct Loaded {
    embedder: Slot<Network>,
    classifier: Slot<Classifier>,
}

fn loaded<T>(slot: &mut Slot<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    slot.take_if(|tried| tried.as_ref().is_err_and(|(_, at)| at.elapsed() > RETRY_AFTER));
    let tried = slot.get_or_insert_with(|| load().map_err(|error| (format!("{error:#}"), Instant::now())));
    tried.as_ref().map_err(|(problem, _)| anyhow!("{problem}"))
}

/// tract cannot be interrupted, so work that takes too long ends the process.
fn in_time<T>(settings: &ModelSettings, work: impl FnOnce() -> T) -> T {
    let ((_working, ended), limit) = (mpsc::channel::<()>(), Duration::from_secs(settings.seconds.get().into()));
    std::thread::spawn(move || {
        if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
            std::process::exit(OUT_OF_TIME);
        }
    });
    work()
}

impl Loaded {
    fn answer(&mut self, request: Request, Setup { settings, base }: &Setup) -> Result<Value> {
        match request {
            Request::Embed(text) => {
                let load = |files| in_time(settings, || Network::load(&files));
                let network = loaded(&mut self.embedder, || load(find(&settings.embeddings, base)?));
                let vector = network.and_then(|network| in_time(settings, || embed(network, &text)));
                Ok(json!(vector.with_context(|| format!("the model {}", settings.embeddings))?))
            }
            Request::Classify(text) => {
                let name = settings.classifier.as_ref().context("harness_config.yaml has no models.classifier")?;
                let load = |files| in_time(settings, || Classifier::load(&files, settings.good_label.as_deref()));
                let classifier = loaded(&mut self.classifier, || load(find(name, base)?));
                let score = classifier.and_then(|classifier| in_time(settings, || classifier.score(&text)));
                Ok(json!(score.with_context(|| format!("the model {name}"))?))
            }
        }
    }
}

pub fn serve_models() -> io::Result<()> {
    let (mut lines, mut models) = (io::stdin().lines(), Loaded::default());
    let setup = serde_json::from_str(&lines.next().ok_or(io::ErrorKind::UnexpectedEof)??)?;
    for line in lines {
        let reply = models.answer(serde_json::from_str(&line?)?, &setup).map_err(|error| format!("{error:#}"));
        io::stdout().write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?;
    }
    Ok(())
}
