//! A topic's id, which librdkafka knows and the `rdkafka` crate has no call for.
#![expect(unsafe_code, reason = "it calls librdkafka's C interface")]

use std::ffi::CString;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rrsi_model::intake::TopicId;

/// `None` if the brokers are too old to give topics an id.
pub fn fetch(client: &Client<impl ClientContext>, topic: &str, timeout: Duration) -> KafkaResult<Option<TopicId>> {
    // By default it would wait for a controller, which not every service names.
    let metadata = client.fetch_metadata(Some(topic), timeout)?;
    let known =
        Some(metadata.orig_broker_id()).filter(|id| *id >= 0).or(metadata.brokers().first().map(|broker| broker.id()));
    let broker = known.ok_or(KafkaError::MetadataFetch(RDKafkaErrorCode::BrokerNotAvailable))?;
    let name = CString::new(topic)?;
    let client = client.native_ptr();
    let timeout_ms = timeout.as_millis() as i32;
    let mut names = [name.as_ptr()];
    let mut problem = [0; 128];
    // SAFETY: the client outlives this call. librdkafka copies the names and options, and counts its
    // references to the queue. Each object made here is destroyed once, after its last use.
    let outcome = unsafe {
        let queue = rd_kafka_queue_new(client);
        let topics = rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), 1);
        let options = rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, problem.as_mut_ptr(), problem.len());
        rd_kafka_AdminOptions_set_broker(options, broker, problem.as_mut_ptr(), problem.len());
        rd_kafka_DescribeTopics(client, topics, options, queue);
        let event = rd_kafka_queue_poll(queue, 2 * timeout_ms);
        let outcome = if event.is_null() { Err(RDKafkaErrorCode::OperationTimedOut) } else { read(event) };
        rd_kafka_event_destroy(event);
        rd_kafka_AdminOptions_destroy(options);
        rd_kafka_TopicCollection_destroy(topics);
        rd_kafka_queue_destroy(queue);
        outcome
    };
    outcome.map_err(KafkaError::MetadataFetch)
}

/// # Safety
/// `event` must be a live answer to `DescribeTopics`. It owns all that is read here.
unsafe fn read(event: *mut rd_kafka_event_t) -> Result<Option<TopicId>, RDKafkaErrorCode> {
    unsafe {
        let code = rd_kafka_event_error(event).into();
        let mut count = 0;
        if code != RDKafkaErrorCode::NoError {
            return Err(code);
        }
        let topics = rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event), &raw mut count);
        if count == 0 {
            return Err(RDKafkaErrorCode::UnknownTopicOrPartition);
        }
        let error = rd_kafka_TopicDescription_error(*topics);
        if !error.is_null() {
            return Err(rd_kafka_error_code(error).into());
        }
        let id = rd_kafka_TopicDescription_topic_id(*topics);
        let id = TopicId(rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id));
        Ok((id != TopicId(0, 0)).then_some(id))
    }
}
