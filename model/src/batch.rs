//! The decoded and classified records of one chunk, with all their text in one allocation.

use crate::classify::Classifier;
use crate::decode::{Context, DecodeError, Decoder};
use crate::intake::{Chunk, Framing, MAX_RECORD_BYTES, OVERSIZE_SAMPLE_BYTES, Position, Rejection, Tally};
use crate::record::{Arrival, Facts, Record};
use crate::time::Time;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: u32,
    end: u32,
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub origin: usize,
    pub next_arrival: Arrival,
    pub resume: Option<Position>,
    pub rejections: Vec<Rejection>,
    pub duplicates: u64,
    text: String,
    records: Vec<Record<Span>>,
}

impl Batch {
    /// Each record is decoded alone, so a bad one costs only itself.
    pub fn decode(chunk: &Chunk, classifier: &Classifier) -> Self {
        let mut batch = Self {
            origin: chunk.origin,
            next_arrival: chunk.next_arrival(),
            resume: chunk.resume.clone(),
            rejections: Vec::new(),
            duplicates: 0,
            text: String::with_capacity(chunk.bytes.len()),
            records: Vec::with_capacity(chunk.bytes.len() / 512),
        };
        let mut decoder = Decoder::default();
        let mut start = 0;
        let mut add = |end: usize, gap: usize, position: i64, kafka_time: Option<Time>| {
            let raw = &chunk.bytes[start..end];
            let context =
                Context { arrived: chunk.arrived, kafka_time, arrival: Arrival(chunk.first_arrival.0 + start as i64) };
            if let Err(error) = batch.add(raw, context, &mut decoder, classifier) {
                batch.reject(chunk, position, raw, &error);
            }
            start = end + gap;
        };
        match &chunk.framing {
            Framing::Lines { first } => {
                let ends = memchr::memchr_iter(b'\n', &chunk.bytes).chain([chunk.bytes.len()]);
                ends.zip(*first..).for_each(|(end, line)| add(end, 1, line, None));
            }
            Framing::Messages(messages) => {
                messages.iter().for_each(|message| add(message.end, 0, message.offset, message.time));
            }
            Framing::Oversize { position } => batch.reject(chunk, *position, &chunk.bytes, &DecodeError::TooLarge),
        }
        batch
    }

    fn add(
        &mut self,
        raw: &[u8],
        context: Context,
        decoder: &mut Decoder,
        classifier: &Classifier,
    ) -> Result<(), DecodeError> {
        // Files joined with `cat` have a byte order mark on inner lines too.
        let raw = raw.strip_prefix(BYTE_ORDER_MARK).unwrap_or(raw).trim_ascii();
        if raw.is_empty() {
            return Ok(());
        }
        if raw.len() > MAX_RECORD_BYTES {
            return Err(DecodeError::TooLarge);
        }
        let mut record = decoder.decode(raw, context)?;
        classifier.classify(&mut record);
        let text = record.text.map(|text| {
            let start = self.text.len() as u32;
            self.text.push_str(text);
            Span { start, end: self.text.len() as u32 }
        });
        self.records.push(Record { text, facts: record.facts });
        Ok(())
    }

    fn reject(&mut self, chunk: &Chunk, position: i64, raw: &[u8], error: &DecodeError) {
        let kept = match error {
            DecodeError::TooLarge => &raw[..raw.len().min(OVERSIZE_SAMPLE_BYTES)],
            _ => raw.strip_suffix(b"\r").unwrap_or(raw),
        };
        self.rejections.push(Rejection {
            ts: chunk.arrived,
            source: chunk.source.clone(),
            position,
            cause: error.cause(),
            reason: error.to_string(),
            raw: String::from_utf8_lossy(kept).into_owned(),
        });
    }

    pub fn records(&self) -> &[Record<Span>] {
        &self.records
    }

    pub fn steps(&self) -> impl Iterator<Item = &Record<Span>> {
        self.records.iter().filter(|record| record.facts.is_step())
    }

    #[inline]
    pub fn text(&self, span: Span) -> &str {
        &self.text[span.start as usize..span.end as usize]
    }

    #[inline]
    pub fn optional(&self, span: Option<Span>) -> Option<&str> {
        span.map(|span| self.text(span))
    }

    pub fn drop_resends(&mut self, is_resend: impl Fn(&Facts) -> bool) {
        let before = self.records.len();
        self.records.retain(|record| !is_resend(&record.facts));
        self.duplicates += (before - self.records.len()) as u64;
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally { accepted: self.records.len() as u64, duplicates: self.duplicates, ..Tally::default() };
        for Record { facts, .. } in &self.records {
            tally.future_timestamps += u64::from(facts.future_ts().is_some());
            if facts.is_step() {
                tally.note_step(facts.ts);
            }
        }
        self.rejections.iter().for_each(|rejection| tally.note_rejection(rejection));
        tally
    }
}
