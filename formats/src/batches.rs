//! Makes a batch, from a chunk or from spans that have settled.

use std::io::Read;

use rrsi_config::{Harness, Mapping};
use rrsi_model::batch::Batch;
use rrsi_model::intake::{Chunk, Framing, MAX_RECORD_BYTES, OVERSIZE_SAMPLE_BYTES, Rejection, frames};
use rrsi_model::record::Record;
use rrsi_model::time::Time;
use rrsi_model::trace::{Settled, Spans};

use crate::classify::Classifier;
use crate::decode::{Context, DecodeError, Decoder};
use crate::mapping;
use crate::otlp::{self, MAX_REQUEST_BYTES, is_json_request, is_protobuf_request};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const ZSTD_MAGIC: &[u8] = b"\x28\xB5\x2F\xFD";
/// No record is shorter, so more lines than this allows are blank or broken.
const MIN_RECORD_BYTES: usize = 24;
/// The fields of so many rejected records of a chunk are looked at.
const SURVEYED: usize = 100;

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub classifier: &'a Classifier,
    pub settings: &'a Harness,
    pub expired_before: Time,
}

struct Builder<'c> {
    chunk: &'c Chunk,
    rules: Rules<'c>,
    /// Those for the chunk's source.
    mappings: Vec<&'c Mapping>,
    decoder: Decoder,
    requests: otlp::Reader<'c>,
    batch: Batch,
}

impl Builder<'_> {
    fn add(&mut self, index: usize, raw: &[u8], position: i64, kafka_time: Option<Time>) {
        // Files joined with `cat` have a byte order mark on inner lines too.
        let record = raw.strip_prefix(BYTE_ORDER_MARK).unwrap_or(raw).trim_ascii();
        let context = Context { arrived: self.chunk.arrived, kafka_time, arrival: self.chunk.arrival_of(index) };
        let outcome = match record.len() {
            0 => Ok(()),
            1..=MAX_RECORD_BYTES if is_json_request(record) => self.add_request(record, position),
            1..=MAX_RECORD_BYTES if self.mappings.is_empty() => self.accept(record, context),
            1..=MAX_RECORD_BYTES => self.accept_mapped(record, context),
            _ => Err(DecodeError::TooLarge),
        };
        let outcome = outcome.or_else(|error| match error {
            DecodeError::NotText(_) if raw.starts_with(b"\n") => self.add_request(raw, position),
            DecodeError::TooLarge => Err(error),
            _ if is_protobuf_request(raw) => self.add_request(raw, position),
            _ => Err(error),
        });
        if let Err(error) = outcome {
            let is_object = matches!(error, DecodeError::Missing(_) | DecodeError::Invalid { .. });
            if is_object && self.batch.rejections.len() < SURVEYED {
                mapping::survey(&mut self.batch.tally.rejected_fields, record);
            }
            self.reject(raw, position, &error);
        }
    }

    #[inline(always)]
    fn accept(&mut self, record: &[u8], context: Context) -> Result<(), DecodeError> {
        // By reference, since a record is large to move.
        let mut decoded = self.decoder.decode(record, context);
        let Ok(record) = &mut decoded else { return decoded.map(drop) };
        accept(&mut self.batch, record, self.rules)
    }

    #[inline(never)]
    fn accept_mapped(&mut self, record: &[u8], context: Context) -> Result<(), DecodeError> {
        let rewritten = mapping::rewrite(record, &self.mappings)?;
        self.accept(rewritten.as_ref().map_or(record, String::as_bytes), context)
    }

    fn add_request(&mut self, request: &[u8], position: i64) -> Result<(), DecodeError> {
        let reading = self.requests.read(&otlp::Request::split(request)?);
        self.batch.tally.skipped += reading.skipped;
        reading.rejected.iter().for_each(|(error, json)| self.reject(json.as_bytes(), position, error));
        for (arrival, record) in reading.records {
            let context = Context { arrived: self.chunk.arrived, kafka_time: None, arrival };
            if let Err(error) = self.accept_mapped(record.as_bytes(), context) {
                self.reject(record.as_bytes(), position, &error);
            }
        }
        Ok(())
    }

    /// The Collector's file exporter compresses each request by itself.
    fn add_frame(&mut self, request: &[u8], position: i64) {
        let outcome = match request.starts_with(ZSTD_MAGIC) {
            true => unpack(request).and_then(|request| self.add_request(&request, position)),
            false => self.add_request(request, position),
        };
        outcome.unwrap_or_else(|error| self.reject(request, position, &error));
    }

    fn reject(&mut self, raw: &[u8], position: i64, error: &DecodeError) {
        let kept = match raw.len() > MAX_RECORD_BYTES || *error == DecodeError::TooLarge {
            true => &raw[..raw.len().min(OVERSIZE_SAMPLE_BYTES)],
            false => raw.strip_suffix(b"\r").unwrap_or(raw),
        };
        let raw = String::from_utf8_lossy(kept).into_owned();
        self.batch.rejections.push(rejection(self.chunk.arrived, &self.chunk.source, position, error, raw));
    }
}

fn unpack(compressed: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut request = Vec::new();
    let decoder = zstd::Decoder::with_buffer(compressed);
    match decoder.and_then(|decoder| decoder.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut request)) {
        Ok(..=MAX_REQUEST_BYTES) => Ok(request),
        Ok(_) => Err(DecodeError::NotOtlp(format!("it unpacks to over {} MiB", MAX_REQUEST_BYTES >> 20))),
        Err(error) => Err(DecodeError::NotOtlp(format!("it cannot be unpacked: {error}"))),
    }
}

/// Each record is decoded alone, so a bad one costs only itself. Spans are not yet records.
pub fn decode(chunk: &Chunk, rules: Rules<'_>) -> (Batch, Spans) {
    let bytes = &chunk.bytes[..];
    let has_records = matches!(chunk.framing, Framing::Lines { .. } | Framing::Messages(_));
    let rows = chunk.records().min(bytes.len() / MIN_RECORD_BYTES);
    let mut batch = Batch::with_capacity(chunk.origin, rows, if has_records { bytes.len() } else { 0 });
    batch.next_arrival = chunk.next_arrival();
    batch.resume = chunk.resume.clone();
    batch.receipt = chunk.receipt;
    batch.is_backlog = chunk.is_backlog;
    batch.arrived = chunk.arrived;
    let is_for_source = |mapping: &&Mapping| mapping.source.as_ref().is_none_or(|part| chunk.source.contains(part));
    let mappings = rules.settings.mappings.iter().filter(is_for_source).collect();
    let requests = otlp::Reader::new(chunk, &rules.settings.otlp);
    let mut builder = Builder { chunk, rules, mappings, decoder: Decoder::default(), requests, batch };
    let mut start = 0;
    match &chunk.framing {
        Framing::Lines { first, .. } => {
            for (index, end) in memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]).enumerate() {
                builder.add(index, &bytes[std::mem::replace(&mut start, end + 1)..end], first + index as i64, None);
            }
        }
        Framing::Messages(messages) => {
            for (index, message) in messages.iter().enumerate() {
                let raw = &bytes[std::mem::replace(&mut start, message.end)..message.end];
                builder.add(index, raw, message.offset, message.time);
            }
        }
        Framing::Frames { first, count } => {
            for (position, request) in (*first..).zip(frames(bytes)) {
                builder.add_frame(request, position);
                start += size_of::<u32>() + request.len();
            }
            if start < bytes.len() {
                let error = DecodeError::NotOtlp("the file ends within it".into());
                builder.reject(&bytes[start..], first + *count as i64 - 1, &error);
            }
        }
        Framing::Request => builder.add_request(bytes, 1).unwrap_or_else(|error| builder.reject(bytes, 1, &error)),
        Framing::Oversize { position } => builder.reject(bytes, *position, &DecodeError::TooLarge),
    }
    let Builder { mut batch, requests, .. } = builder;
    batch.tally.spans = requests.spans.work.len() as u64;
    batch.count();
    (batch, requests.spans)
}

/// All of them are from one origin.
pub fn of_spans(settled: &[Settled], rules: Rules<'_>) -> Batch {
    let origin = settled[0].work.origin;
    let bytes = settled.iter().map(|settled| settled.work.content.texts.bytes()).sum();
    let mut batch = Batch::with_capacity(origin, settled.len(), bytes);
    batch.arrived = Time::now();
    for settled in settled {
        if let Err(error) = accept(&mut batch, &mut settled.record(), rules) {
            let raw = serde_json::to_string(&settled.work).expect("work is JSON");
            batch.rejections.push(rejection(Time::now(), "otlp", settled.work.arrival.0, &error, raw));
        }
    }
    batch.count();
    batch
}

#[inline(always)]
fn accept(batch: &mut Batch, record: &mut Record<'_>, rules: Rules<'_>) -> Result<(), DecodeError> {
    if record.facts.ts < rules.expired_before {
        return Err(DecodeError::Expired(rules.expired_before));
    }
    if let Some(model_step) = &mut record.model_step {
        rules.classifier.classify(model_step);
        batch.push(model_step);
    }
    rules.classifier.classify(record);
    batch.push(record);
    Ok(())
}

fn rejection(ts: Time, source: &str, position: i64, error: &DecodeError, raw: String) -> Rejection {
    Rejection { ts, source: source.into(), position, cause: error.cause(), reason: error.to_string(), raw }
}
