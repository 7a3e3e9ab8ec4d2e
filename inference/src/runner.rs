//! The parent's side of a model runner.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rrsi_config::ModelSettings;
use rrsi_memory::models::{ModelError, Models};
use rrsi_support::child::{ChildRunner, Failure};
use serde::de::DeserializeOwned;

use crate::child::{ModelRequest, Setup};

/// The child's own limit is on loading and running a model, and leaves out its download.
const DOWNLOAD_TIME: Duration = Duration::from_hours(1);

/// Starts its child at the first text, and again after any that ends it.
pub struct Runner {
    child: ChildRunner,
    setup: Setup,
}

impl Runner {
    /// `command` must run [`crate::serve_models`].
    pub fn new(command: Command, settings: ModelSettings, base: PathBuf) -> Self {
        Self { child: ChildRunner::new(command, DOWNLOAD_TIME), setup: Setup { settings, base } }
    }

    fn request<Reply: DeserializeOwned>(&mut self, request: &ModelRequest) -> Result<Reply, ModelError> {
        let seconds = self.setup.settings.seconds;
        let explain = |failure| match failure {
            Failure::OutOfTime => {
                format!("the model passed its limit of {seconds} s (models.seconds in harness_config.yaml)")
            }
            Failure::OutOfMemory => "the model ran out of memory".into(),
            Failure::Exited(status) => format!("the model's process was lost: {status}"),
            Failure::Io(error) => format!("the model's process was lost: {error}"),
        };
        self.child.request(|| Ok(&self.setup), request).map_err(explain).flatten().map_err(ModelError)
    }
}

impl Models for Runner {
    fn embed(&mut self, text: &str) -> Result<Vec<f32>, ModelError> {
        self.request(&ModelRequest::Embed(text.to_owned()))
    }

    fn classify(&mut self, text: &str) -> Result<f64, ModelError> {
        self.request(&ModelRequest::Classify(text.to_owned()))
    }
}
