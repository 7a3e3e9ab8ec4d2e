//! The child's side of a model runner: answers until its input ends. A model is loaded when it is first needed.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rrsi_config::ModelSettings;
use rrsi_support::child::{self, Watchdog};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::classifier::TextClassifier;
use crate::embedder::embed;
use crate::hub::find;
use crate::network::OnnxNetwork;

/// So that not every recall waits for a network that is not there.
const RETRY_AFTER: Duration = Duration::from_secs(30);
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub settings: ModelSettings,
    /// Where a relative folder starts.
    pub base: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum ModelRequest {
    Embed(String),
    Classify(String),
}

/// A model, or why and when it failed to load.
type Slot<T> = Option<Result<T, (String, Instant)>>;

#[derive(Default)]
struct Loaded {
    embedder: Slot<OnnxNetwork>,
    classifier: Slot<TextClassifier>,
}

fn loaded<T>(slot: &mut Slot<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    slot.take_if(|tried| tried.as_ref().is_err_and(|(_, at)| at.elapsed() > RETRY_AFTER));
    let tried = slot.get_or_insert_with(|| load().map_err(|error| (format!("{error:#}"), Instant::now())));
    tried.as_ref().map_err(|(problem, _)| anyhow!("{problem}"))
}

impl Loaded {
    fn answer(
        &mut self,
        request: ModelRequest,
        Setup { settings, base }: &Setup,
        watchdog: &Watchdog,
    ) -> Result<Value> {
        match request {
            ModelRequest::Embed(text) => {
                let load = |files| watchdog.watch(|| OnnxNetwork::load(&files));
                let network = loaded(&mut self.embedder, || load(find(&settings.embeddings, base)?));
                let vector = network.and_then(|network| watchdog.watch(|| embed(network, &text)));
                Ok(json!(vector.with_context(|| format!("the model {}", settings.embeddings))?))
            }
            ModelRequest::Classify(text) => {
                let name = settings.classifier.as_ref().context("harness_config.yaml has no models.classifier")?;
                let load = |files| watchdog.watch(|| TextClassifier::load(&files, settings.good_label.as_deref()));
                let classifier = loaded(&mut self.classifier, || load(find(name, base)?));
                let score = classifier.and_then(|classifier| watchdog.watch(|| classifier.score(&text)));
                Ok(json!(score.with_context(|| format!("the model {name}"))?))
            }
        }
    }
}

pub fn serve_models() -> io::Result<()> {
    child::serve(|setup: Setup| {
        let watchdog = Watchdog::start(Duration::from_secs(setup.settings.seconds.get().into()), usize::MAX);
        let mut models = Loaded::default();
        Ok(move |request: serde_json::Result<ModelRequest>| {
            let answer = request.map_err(Into::into).and_then(|request| models.answer(request, &setup, &watchdog));
            answer.map_err(|error| format!("{error:#}"))
        })
    })
}
