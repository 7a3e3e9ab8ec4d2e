//! Goes through the spans and log records of a request.

use std::sync::Arc;

use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::Span;
use rrsi_config::OtlpSettings;
use rrsi_model::Label;
use rrsi_model::intake::Chunk;
use rrsi_model::record::{Arrival, Fingerprint};
use rrsi_model::time::Time;
use rrsi_model::trace::{Content, Labels, Role, SpanId, SpanUsage, Spans, TraceId, Work};
use xxhash_rust::xxh3::xxh3_128;

use super::attributes::{Attributes, Meaning};
use super::{Encoded, Request, Signal};
use crate::decode::{Context, DecodeError, choose_time};

/// What a request held, beside nodes and work.
#[derive(Default)]
pub struct RequestContents {
    pub skipped: u64,
    /// Each with its JSON.
    pub rejected: Vec<(DecodeError, String)>,
    /// Bodies of log records that are in rrsi's own format.
    pub records: Vec<(Arrival, String)>,
}

/// For the requests of one chunk.
pub struct Reader<'c> {
    pub spans: Spans,
    pub(super) settings: &'c OtlpSettings,
    pub(super) reading: RequestContents,
    last_labels: Option<Arc<Labels>>,
    chunk: &'c Chunk,
    resource: Option<Arc<Labels>>,
    service: Option<Label>,
    made: usize,
}

impl<'c> Reader<'c> {
    pub fn new(chunk: &'c Chunk, settings: &'c OtlpSettings) -> Self {
        Self {
            spans: Default::default(),
            settings,
            reading: Default::default(),
            last_labels: Default::default(),
            chunk,
            resource: Default::default(),
            service: Default::default(),
            made: Default::default(),
        }
    }

    pub fn read(&mut self, request: &Request<'_>) -> RequestContents {
        let mut start = 0;
        let mut span = Span::default();
        for (resource, end) in &request.resources {
            let problem = self.enter(*resource).err();
            for (signal, item) in &request.items[std::mem::replace(&mut start, *end)..*end] {
                let before = (self.made, self.reading.rejected.len());
                let (outcome, show): (_, fn(Encoded<'_>) -> String) = match signal {
                    _ if problem.is_some() => (problem.clone().map_or(Ok(()), Err), |item| item.show::<Span>()),
                    Signal::Span => (item.decode_into(&mut span).and_then(|()| self.read_span(&mut span)), |item| {
                        item.show::<Span>()
                    }),
                    Signal::Log => (item.decode().and_then(|log| self.read_log(log)), |item| item.show::<LogRecord>()),
                    Signal::Metric => (Ok(()), |_| String::new()),
                };
                self.reading.rejected.extend(outcome.err().map(|error| (error, show(*item))));
                self.reading.skipped += u64::from(before == (self.made, self.reading.rejected.len()));
            }
        }
        std::mem::take(&mut self.reading)
    }

    fn enter(&mut self, resource: Option<Encoded<'_>>) -> Result<(), DecodeError> {
        let resource: Resource = resource.map(Encoded::decode).transpose()?.unwrap_or_default();
        let attributes = Attributes::sort(resource.attributes, self.settings);
        self.resource = self.share(attributes.labels());
        self.service = attributes.label(Meaning::Service).filter(|name| !name.starts_with("unknown_service"));
        Ok(())
    }

    pub(super) fn has_session(&self, labels: &Labels) -> bool {
        labels.session.is_some() || self.resource.as_ref().is_some_and(|resource| resource.session.is_some())
    }

    /// `None` if there are none.
    pub(super) fn share(&mut self, labels: Labels) -> Option<Arc<Labels>> {
        if labels == Labels::default() {
            return None;
        }
        if self.last_labels.as_deref() != Some(&labels) {
            self.last_labels = Some(Arc::new(labels));
        }
        self.last_labels.clone()
    }

    pub(super) fn next_arrival(&mut self) -> Arrival {
        self.made += 1;
        self.chunk.arrival_within(self.made)
    }

    /// `identity` is what tells it from all else in its trace.
    pub(super) fn new_work(&mut self, trace: TraceId, identity: &[u8], nanos: u64, content: Content) -> Work {
        let stated_ts = Time((nanos / 1000) as i64);
        let arrival = self.next_arrival();
        let (ts, ts_source) =
            choose_time(Some(stated_ts), Context { arrived: self.chunk.arrived, kafka_time: None, arrival });
        Work {
            trace,
            span: SpanId::NONE,
            parent: SpanId::NONE,
            role: Role::Other,
            labels: None,
            resource: self.resource.clone(),
            service: self.service.clone(),
            origin: self.chunk.origin,
            arrival,
            fingerprint: Fingerprint(xxh3_128(
                [trace.0, xxh3_128(identity), nanos.into()].map(u128::to_le_bytes).as_flattened(),
            )),
            ts,
            ts_source,
            stated_ts,
            usage: SpanUsage::default(),
            content,
        }
    }
}

/// `None` for one that is absent, all zeros or of another length.
pub(super) fn trace_id(bytes: &[u8]) -> Option<TraceId> {
    Some(TraceId(u128::from_be_bytes(bytes.try_into().ok()?))).filter(|id| id.0 != 0)
}

pub(super) fn span_id(bytes: &[u8]) -> SpanId {
    bytes.try_into().map_or(SpanId::NONE, |bytes| SpanId(u64::from_be_bytes(bytes)))
}
