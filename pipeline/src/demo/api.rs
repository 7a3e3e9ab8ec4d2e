//! The demo's side of the HTTP API.

use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;

#[derive(Clone)]
pub struct Api {
    pub url: String,
    agent: Agent,
}

impl Api {
    pub fn new(url: String) -> Self {
        Self { url, agent: Agent::config_builder().proxy(None).http_status_as_error(false).build().into() }
    }

    pub fn post<Answer: DeserializeOwned>(&self, path: &str, body: &str) -> Result<Answer> {
        let mut reply =
            self.agent.post(format!("{}{path}", self.url)).send(body).with_context(|| format!("POST {path}"))?;
        let text = reply.body_mut().read_to_string()?;
        ensure!(reply.status().is_success(), "POST {path} answered {}: {text}", reply.status());
        Ok(serde_json::from_str(&text)?)
    }

    pub fn sql<Row: DeserializeOwned>(&self, query: &str) -> Result<Vec<Row>> {
        self.post("/v1/sql", &json!({"query": query}).to_string())
    }

    /// The data of each server-sent event of one stream, from now on.
    pub fn events(&self, stream: &str) -> Result<impl Iterator<Item = Value> + use<>> {
        let reply = self.agent.get(format!("{}/v1/events?streams={stream}", self.url)).call()?;
        let lines = BufReader::new(reply.into_body().into_reader()).lines().map_while(Result::ok);
        Ok(lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()))
    }
}
