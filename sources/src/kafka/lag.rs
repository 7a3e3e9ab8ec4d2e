//! Tells the consumer group how far a topic has been read. Only what has been committed counts,
//! so a lag monitor never shows less than a crash would read again.

use std::sync::Arc;

use anyhow::{Context, Result};
use rdkafka::consumer::{CommitMode, Consumer};
use rrsi_model::intake::{Offset, Offsets};

use super::client::Client;
use super::{Topic, key_prefix, offset_list};
use crate::feed::Feed;

pub struct LagReporter {
    client: Arc<Client>,
    topic: String,
    key_prefix: String,
    committed_offsets: Arc<dyn Fn() -> Result<Offsets> + Send + Sync>,
    reported: Vec<(i32, i64)>,
}

impl LagReporter {
    /// Only the first reader has one, since it is in the leader, which commits.
    pub(super) fn new(client: &Arc<Client>, topic: &Topic, feed: &Feed) -> Result<Option<Self>> {
        let key_prefix = key_prefix(client, topic)?;
        let committed_offsets = Arc::clone(&feed.settings.committed_offsets);
        let client = Arc::clone(client);
        let topic = topic.name.clone();
        Ok((feed.index == 0).then_some(Self { client, topic, key_prefix, committed_offsets, reported: Vec::new() }))
    }

    pub fn report(mut self) -> Result<()> {
        self.update(CommitMode::Sync)
            .context("the consumer group's offsets were not updated, so lag monitors will be behind")
    }

    pub(super) fn update(&mut self, mode: CommitMode) -> Result<()> {
        let offset = |(key, offset): (&String, &Offset)| {
            let next_offset = Some(offset.kafka()?.next_offset).filter(|offset| *offset > 0)?;
            Some((key.strip_prefix(&self.key_prefix)?.parse().ok()?, next_offset))
        };
        let offsets = Vec::from_iter((self.committed_offsets)()?.iter().filter_map(offset));
        if offsets != self.reported && !offsets.is_empty() {
            self.client.consumer.commit(&offset_list(&self.topic, offsets.iter().copied())?, mode)?;
            self.reported = offsets;
        }
        Ok(())
    }
}
