//! Produces a fleet's steps as they would come live. They are made beforehand, and get a new session
//! and time as they are sent, so that the sender takes as little of the cores as it can.

use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rrsi_model::time::Time;
use serde_json::json;

use crate::broker::Broker;
use crate::workload::{Fleet, PARTS, Tenants, producer};

const TEMPLATES: usize = 200_000;

pub struct Sender {
    producer: BaseProducer,
    topic: String,
    /// Each step without its timestamp, from the middle of its session id on.
    templates: Vec<String>,
    batch_steps: usize,
    batches: usize,
}

impl Sender {
    pub fn new(broker: &Broker, topic: &str, batch_steps: usize) -> Result<Self> {
        let mut fleet = Fleet::new(0, Tenants::Few);
        let template = |_| {
            let step = fleet.step(0).replace(r#""timestamp":"1970-01-01T00:00:00.000Z","#, "");
            Ok(step.strip_prefix(r#"{"session_id":"run"#).context("a step starts otherwise")?.to_owned())
        };
        let templates = (0..TEMPLATES).map(template).collect::<Result<_>>()?;
        Ok(Self {
            producer: producer(broker, batch_steps + 1)?,
            topic: topic.into(),
            templates,
            batch_steps,
            batches: 0,
        })
    }

    pub fn steps_sent(&self) -> usize {
        self.batches * (self.batch_steps + 1)
    }

    /// To the next partition. A batch ends with a probe: a step of a tool that is named after the
    /// partition, so the view's count says which batches have come.
    pub fn send_batch(&mut self) -> Result<()> {
        let partition = self.batches % PARTS as usize;
        let first = self.batches * self.batch_steps;
        let now = Time::now();
        let send = |line: &str| {
            let record = BaseRecord::<(), _>::to(&self.topic).partition(partition as i32).payload(line);
            self.producer.send(record).map_err(|(error, _)| error)
        };
        let opening = format!(r#"{{"timestamp":"{now}","session_id":"run{}"#, first / TEMPLATES);
        let mut line = String::new();
        for number in first..first + self.batch_steps {
            line.clear();
            line.extend([&*opening, &self.templates[number % TEMPLATES]]);
            send(&line)?;
        }
        let call = json!({"name": partition});
        send(
            &json!({"session_id": self.batches, "step_id": 1, "agent": "probe", "timestamp": now, "tool_call": call})
                .to_string(),
        )?;
        self.producer.poll(Duration::ZERO);
        self.batches += 1;
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.producer.flush(Duration::from_mins(1))?)
    }
}
