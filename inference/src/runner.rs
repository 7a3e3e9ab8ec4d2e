//! The parent's side of a model runner. Each message is one line of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use rrsi_model::config::ModelSettings;
use rrsi_model::models::{ModelError, Models};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::child::{OUT_OF_TIME, Request, Setup};

/// Starts its child at the first text, and again after any that ends it.
pub struct Runner {
    command: Command,
    setup: Setup,
    process: Option<Process>,
}

struct Process {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Runner {
    /// `command` must run [`crate::serve_models`]. A download draws its progress on standard error.
    pub fn new(mut command: Command, settings: ModelSettings, base: PathBuf) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { command, setup: Setup { settings, base }, process: None }
    }

    fn start(&mut self) -> io::Result<Process> {
        let mut child = self.command.spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut process = Process { child, requests, replies: BufReader::new(replies) };
        process.send(&self.setup).map(|()| process)
    }

    fn request<Reply: DeserializeOwned>(&mut self, request: &Request) -> Result<Reply, ModelError> {
        // One that was killed while idle must not fail the next text.
        self.process.take_if(|process| !matches!(process.child.try_wait(), Ok(None)));
        let mut exchange = || -> io::Result<Result<Reply, String>> {
            let (mut process, mut line) = (self.process.take().map_or_else(|| self.start(), Ok)?, String::new());
            process.send(request)?;
            if process.replies.read_line(&mut line)? == 0 {
                let (status, seconds) = (process.child.wait()?, self.setup.settings.seconds);
                let too_slow =
                    format!("the model passed its limit of {seconds} s (models.seconds in harness_config.yaml)");
                return match status.code() {
                    Some(OUT_OF_TIME) => Ok(Err(too_slow)),
                    _ => Err(io::Error::other(status.to_string())),
                };
            }
            self.process = Some(process);
            Ok(serde_json::from_str(&line)?)
        };
        exchange().unwrap_or_else(|error| Err(format!("the model's process was lost: {error}"))).map_err(ModelError)
    }
}

impl Models for Runner {
    fn embed(&mut self, text: &str) -> Result<Vec<f32>, ModelError> {
        self.request(&Request::Embed(text.to_owned()))
    }

    fn classify(&mut self, text: &str) -> Result<f64, ModelError> {
        self.request(&Request::Classify(text.to_owned()))
    }
}

impl Process {
    fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.requests.write_all((serde_json::to_string(message)? + "\n").as_bytes())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the child has already been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
