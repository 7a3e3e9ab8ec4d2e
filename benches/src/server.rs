//! A running `rrsi serve` on loopback.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use ureq::Agent;

const TIMEOUT: Duration = Duration::from_mins(2);

pub struct Server {
    pub process: Child,
    pub url: String,
    pub agent: Agent,
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

impl Server {
    /// Returns once its views are loaded, and it has caught up with the source.
    pub fn start(site: &Path, source: &str) -> Result<Self> {
        let mut command = crate::rrsi_in(site)?;
        let began = Instant::now();
        command.args(["serve", source, "--listen", "127.0.0.1:0", "--format", "json"]);
        let mut process = command.stdout(Stdio::piped()).spawn().context("rrsi; `cargo build --release` builds it")?;
        let line = process.stdout.take().and_then(|output| BufReader::new(output).lines().next());
        let url = serde_json::from_str::<Value>(&line.context("serve did not start")??)?["url"].take();
        let url = url.as_str().context("it named no URL")?.to_owned();
        let server = Self { process, url, agent: Agent::config_builder().proxy(None).build().into() };
        while !server.get("/healthz").is_ok_and(|health| health["catching_up"] == false) {
            ensure!(began.elapsed() < TIMEOUT, "serve did not become ready");
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(server)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_reader(BufReader::new(
            self.agent.get(format!("{}{path}", self.url)).call()?.into_body().into_reader(),
        ))?)
    }

    /// The answer, and the milliseconds that it took.
    pub fn post(&self, path: &str, body: &str) -> Result<(Value, f64)> {
        let url = format!("{}{path}", self.url);
        let began = Instant::now();
        let text = self.agent.post(url).send(body)?.body_mut().read_to_string()?;
        let milliseconds = began.elapsed().as_secs_f64() * 1000.0;
        Ok((serde_json::from_str(&text)?, milliseconds))
    }
}
