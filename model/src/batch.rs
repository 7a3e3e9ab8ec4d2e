//! The decoded and classified records of one chunk. Their text is held by column, in Arrow's
//! layout, so it is copied once on its way from the chunk to the Parquet encoder.

use std::sync::Arc;

use crate::classify::Classifier;
use crate::decode::{Context, DecodeError, Decoder};
use crate::intake::{Chunk, Framing, MAX_RECORD_BYTES, OVERSIZE_SAMPLE_BYTES, Position, Receipt, Rejection, Tally};
use crate::record::{Arrival, Facts, Text};
use crate::time::Time;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// To guess the number of records in a chunk.
const TYPICAL_RECORD_BYTES: usize = 700;

const FIELDS: usize = Text::ALL.len();

#[derive(Clone, Debug)]
pub struct TextColumns {
    /// Indexed by [`Text`].
    values: [String; FIELDS],
    /// Where each row starts in each of `values`, and where the last ends.
    offsets: Vec<[u32; FIELDS]>,
    /// For each row, a bit for each field that it has.
    present: Vec<u16>,
}

impl Default for TextColumns {
    fn default() -> Self {
        Self::with_capacity(0, |_| 0)
    }
}

impl TextColumns {
    fn with_capacity(rows: usize, bytes: impl Fn(Text) -> usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push([0; FIELDS]);
        let values = std::array::from_fn(|field| String::with_capacity(bytes(Text::ALL[field])));
        Self { values, offsets, present: Vec::with_capacity(rows) }
    }

    #[inline(always)]
    fn push(&mut self, texts: [Option<&str>; FIELDS]) {
        let mut present = 0;
        for (field, (values, text)) in self.values.iter_mut().zip(texts).enumerate() {
            if let Some(text) = text {
                values.push_str(text);
                present |= 1 << field;
            }
        }
        self.offsets.push(std::array::from_fn(|field| self.values[field].len() as u32));
        self.present.push(present);
    }

    #[inline(always)]
    fn get(&self, field: Text, row: usize) -> Option<&str> {
        let offset = |row: usize| self.offsets[row][field as usize] as usize;
        self.has(field, row).then(|| &self.values(field)[offset(row)..offset(row + 1)])
    }

    #[inline(always)]
    pub fn has(&self, field: Text, row: usize) -> bool {
        self.present[row] >> field as usize & 1 == 1
    }

    /// The field's text in all rows, end to end.
    #[inline(always)]
    pub fn values(&self, field: Text) -> &str {
        &self.values[field as usize]
    }

    pub fn offsets(&self, field: Text) -> Vec<i32> {
        self.offsets.iter().map(|offsets| offsets[field as usize] as i32).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub origin: usize,
    pub next_arrival: Arrival,
    pub resume: Option<Position>,
    pub receipt: Option<Receipt>,
    /// More input was waiting when this was taken, so the pipeline is catching up.
    pub is_backlog: bool,
    pub rejections: Vec<Rejection>,
    duplicates: u64,
    facts: Vec<Facts>,
    texts: Arc<TextColumns>,
}

/// One record of a batch.
#[derive(Clone, Copy)]
pub struct Row<'b> {
    pub facts: &'b Facts,
    texts: &'b TextColumns,
    index: usize,
}

impl<'b> Row<'b> {
    #[inline]
    pub fn get(self, field: Text) -> Option<&'b str> {
        self.texts.get(field, self.index)
    }

    /// For the session id, the agent and the capability, which every record has.
    #[inline]
    pub fn label(self, field: Text) -> &'b str {
        self.get(field).unwrap_or_default()
    }
}

struct Builder<'c> {
    chunk: &'c Chunk,
    classifier: &'c Classifier,
    decoder: Decoder,
    facts: Vec<Facts>,
    texts: TextColumns,
    rejections: Vec<Rejection>,
}

impl Builder<'_> {
    fn add(&mut self, start: usize, end: usize, position: i64, kafka_time: Option<Time>) {
        let Chunk { bytes, arrived, first_arrival, .. } = self.chunk;
        let context = Context { arrived: *arrived, kafka_time, arrival: Arrival(first_arrival.0 + start as i64) };
        if let Err(error) = self.accept(&bytes[start..end], context) {
            self.reject(&bytes[start..end], position, &error);
        }
    }

    fn accept(&mut self, raw: &[u8], context: Context) -> Result<(), DecodeError> {
        // Files joined with `cat` have a byte order mark on inner lines too.
        let raw = raw.strip_prefix(BYTE_ORDER_MARK).unwrap_or(raw).trim_ascii();
        if raw.is_empty() {
            return Ok(());
        }
        if raw.len() > MAX_RECORD_BYTES {
            return Err(DecodeError::TooLarge);
        }
        // By reference, since a record is large to move.
        let mut decoded = self.decoder.decode(raw, context);
        let Ok(record) = &mut decoded else { return decoded.map(drop) };
        self.classifier.classify(record);
        self.texts.push(record.text.by_field());
        self.facts.push(record.facts);
        Ok(())
    }

    fn reject(&mut self, raw: &[u8], position: i64, error: &DecodeError) {
        let kept = match error {
            DecodeError::TooLarge => &raw[..raw.len().min(OVERSIZE_SAMPLE_BYTES)],
            _ => raw.strip_suffix(b"\r").unwrap_or(raw),
        };
        self.rejections.push(Rejection {
            ts: self.chunk.arrived,
            source: self.chunk.source.clone(),
            position,
            cause: error.cause(),
            reason: error.to_string(),
            raw: String::from_utf8_lossy(kept).into_owned(),
        });
    }
}

impl Batch {
    /// Each record is decoded alone, so a bad one costs only itself.
    pub fn decode(chunk: &Chunk, classifier: &Classifier) -> Self {
        let (length, rows) = (chunk.bytes.len(), chunk.bytes.len() / TYPICAL_RECORD_BYTES);
        let texts = TextColumns::with_capacity(rows, |field| match field {
            Text::Output => length / 2,
            Text::Input => length / 8,
            _ => length / 64,
        });
        let (facts, (decoder, rejections)) = (Vec::with_capacity(rows), Default::default());
        let mut builder = Builder { chunk, classifier, decoder, facts, texts, rejections };
        let mut start = 0;
        match &chunk.framing {
            Framing::Lines { first, .. } => {
                for (end, line) in memchr::memchr_iter(b'\n', &chunk.bytes).chain([length]).zip(*first..) {
                    builder.add(std::mem::replace(&mut start, end + 1), end, line, None);
                }
            }
            Framing::Messages(messages) => {
                for message in messages {
                    builder.add(std::mem::replace(&mut start, message.end), message.end, message.offset, message.time);
                }
            }
            Framing::Oversize { position } => builder.reject(&chunk.bytes, *position, &DecodeError::TooLarge),
        }
        Self {
            origin: chunk.origin,
            next_arrival: chunk.next_arrival(),
            resume: chunk.resume.clone(),
            receipt: chunk.receipt,
            is_backlog: chunk.is_backlog,
            rejections: builder.rejections,
            duplicates: 0,
            facts: builder.facts,
            texts: Arc::new(builder.texts),
        }
    }

    pub fn facts(&self) -> &[Facts] {
        &self.facts
    }

    pub fn texts(&self) -> &Arc<TextColumns> {
        &self.texts
    }

    pub fn records(&self) -> impl Iterator<Item = Row<'_>> {
        self.facts.iter().enumerate().map(|(index, facts)| Row { facts, texts: &self.texts, index })
    }

    pub fn steps(&self) -> impl Iterator<Item = Row<'_>> {
        self.records().filter(|record| record.facts.is_step())
    }

    pub fn drop_resends(&mut self, is_resend: impl Fn(&Facts) -> bool) {
        let kept: Vec<usize> = (0..self.facts.len()).filter(|row| !is_resend(&self.facts[*row])).collect();
        if kept.len() == self.facts.len() {
            return;
        }
        self.duplicates += (self.facts.len() - kept.len()) as u64;
        self.facts = kept.iter().map(|row| self.facts[*row]).collect();
        let mut texts = TextColumns::with_capacity(kept.len(), |field| self.texts.values(field).len());
        kept.iter().for_each(|row| texts.push(std::array::from_fn(|field| self.texts.get(Text::ALL[field], *row))));
        self.texts = Arc::new(texts);
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally { accepted: self.facts.len() as u64, duplicates: self.duplicates, ..Tally::default() };
        for facts in &self.facts {
            tally.future_timestamps += u64::from(facts.future_ts().is_some());
            if facts.is_step() {
                tally.note_step(facts.ts);
            }
        }
        self.rejections.iter().for_each(|rejection| tally.note_rejection(rejection));
        tally
    }
}
