//! A Kafka topic.
//!
//! Partitions are assigned by hand at the offsets of our last commit. The group's offsets are
//! never read; one reader writes them afterwards, for lag monitors.

mod assignment;
mod client;
mod lag;
mod partition;
mod reader;
mod topic_id;

use std::fmt;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rdkafka::TopicPartitionList;
use rrsi_config::is_topic_name;

use self::client::Client;
use crate::ReadSettings;

pub use self::client::explain_setting;
pub use self::lag::LagReporter;
pub(crate) use self::reader::read;

#[derive(Clone, Debug)]
pub struct Topic {
    brokers: String,
    name: String,
    had_credentials: bool,
}

impl Topic {
    pub fn new(address: &str) -> Self {
        let public = address.rsplit_once('@').map_or(address, |(_, public)| public);
        let public = public.split('?').next().unwrap_or_default();
        let (brokers, name) = public.split_once('/').unwrap_or((public, ""));
        Self { brokers: brokers.into(), name: name.trim_end_matches('/').into(), had_credentials: public != address }
    }

    /// Fails only for a fault in the address or the settings, since it reaches no broker yet.
    pub(super) fn connect(&self, settings: &ReadSettings) -> Result<Arc<Client>> {
        ensure!(
            !self.had_credentials,
            "credentials and settings go under `kafka` in harness_config.yaml, not in the address"
        );
        ensure!(!self.brokers.is_empty() && is_topic_name(&self.name), "expected kafka://host:port/topic");
        Client::connect(&self.brokers, &settings.kafka).map(Arc::new)
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "kafka://{}/{}", self.brokers, self.name)
    }
}

/// By cluster, not by address: a broker has many names, and a name may get a new cluster.
fn key_prefix(client: &Client, topic: &Topic) -> Result<String> {
    Ok(format!("kafka:{}/{}/", client.cluster_id()?, topic.name))
}

fn offset_list(topic: &str, offsets: impl IntoIterator<Item = (i32, i64)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (id, offset) in offsets {
        list.add_partition_offset(topic, id, rdkafka::Offset::Offset(offset))?;
    }
    Ok(list)
}
