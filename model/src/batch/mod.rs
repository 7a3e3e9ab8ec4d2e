//! The decoded and classified records of one chunk. Their labels are numbers, and their texts
//! lie end to end in one string.

mod digest;

use crate::dictionary::{ABSENT, Dictionary, LabelNumber};
use crate::intake::{Position, Receipt, Rejection, Tally};
use crate::record::{Arrival, Facts, LabelField, Record, StepKind, TextField, UNKNOWN_MODEL};
use crate::time::Time;

pub(crate) use self::digest::TextDigest;

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub origin: usize,
    /// Of its chunk. A batch of spans has none, and a `part` instead.
    pub next_arrival: Arrival,
    pub part: u64,
    pub resume: Option<Position>,
    pub receipt: Option<Receipt>,
    /// The pipeline was catching up when this was taken.
    pub is_backlog: bool,
    /// When rrsi read it.
    pub arrived: Time,
    pub rejections: Vec<Rejection>,
    /// [`Self::count`] brings it up to date with the rows and rejections.
    pub tally: Tally,
    rows: Vec<Row>,
    dictionary: Dictionary,
    text: String,
}

/// One record. Its batch has its labels and texts.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub facts: Facts,
    pub(crate) digest: TextDigest,
    labels: [LabelNumber; LabelField::ALL.len()],
    /// Where each text starts, and where the last ends.
    offsets: [u32; TextField::ALL.len() + 1],
    /// A bit for each text that it has.
    present: u16,
}

impl Row {
    #[inline(always)]
    pub fn number(&self, field: LabelField) -> LabelNumber {
        self.labels[field as usize]
    }

    /// The field that names the model as the agent knows it. A call that fails gets no other name, so only under
    /// this one are failures and successes together.
    #[inline(always)]
    pub fn model_as_called(&self) -> LabelField {
        if self.number(LabelField::RequestedModel) == ABSENT { LabelField::Model } else { LabelField::RequestedModel }
    }
}

impl Batch {
    /// `None` unless it is a model call.
    pub fn called_model(&self, row: &Row) -> Option<&str> {
        (row.facts.kind == StepKind::Model).then(|| self.label(row, row.model_as_called()).unwrap_or(UNKNOWN_MODEL))
    }

    pub fn with_capacity(origin: usize, rows: usize, text_bytes: usize) -> Self {
        let dictionary = Dictionary::with_capacity(rows);
        let text = String::with_capacity(text_bytes);
        Self { origin, rows: Vec::with_capacity(rows), dictionary, text, ..Self::default() }
    }

    /// No other batch of this worker has the same. Those of chunks sort in the order of reading.
    pub fn id(&self) -> (Arrival, u64) {
        (self.next_arrival, self.part)
    }

    #[inline(always)]
    pub fn push(&mut self, record: &Record<'_>) {
        let mut labels = [ABSENT; _];
        let mut offsets = [self.text.len() as u32; _];
        let mut present = 0;
        for (number, label) in labels.iter_mut().zip(record.text.labels()) {
            *number = self.dictionary.number(label);
        }
        for (field, text) in record.text.texts().into_iter().enumerate() {
            if let Some(text) = text {
                self.text.push_str(text);
                present |= 1 << field;
            }
            offsets[field + 1] = self.text.len() as u32;
        }
        self.rows.push(Row { facts: record.facts, digest: TextDigest::of(&record.text), labels, offsets, present });
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub fn steps(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.facts.is_step())
    }

    pub fn dictionary(&self) -> &Dictionary {
        &self.dictionary
    }

    #[inline]
    pub fn label(&self, row: &Row, field: LabelField) -> Option<&str> {
        self.dictionary.label(row.number(field))
    }

    #[inline(always)]
    pub fn text(&self, row: &Row, field: TextField) -> Option<&str> {
        let offset = |field: usize| row.offsets[field] as usize;
        let field = field as usize;
        (row.present >> field & 1 == 1).then(|| &self.text[offset(field)..offset(field + 1)])
    }

    /// `resends` are places in [`Self::rows`].
    pub fn drop_resends(&mut self, resends: &[u32]) {
        let mut is_kept = vec![true; self.rows.len()];
        resends.iter().for_each(|place| is_kept[*place as usize] = false);
        for place in resends.iter().filter_map(|place| (*place as usize).checked_sub(1)) {
            is_kept[place] &= !self.rows[place].facts.shares_record;
        }
        let mut is_kept = is_kept.into_iter();
        self.rows.retain(|_| is_kept.next() == Some(true));
        self.tally.duplicates += resends.len() as u64;
        self.count();
    }

    /// Works out anew what follows from the rows and rejections.
    pub fn count(&mut self) {
        let Tally { duplicates, spans, skipped, rejected_fields, .. } = std::mem::take(&mut self.tally);
        let mut tally = Tally { duplicates, spans, skipped, rejected_fields, ..Tally::default() };
        for Row { facts, .. } in &self.rows {
            if facts.shares_record {
                tally.extra_rows += 1;
                continue;
            }
            tally.accepted += 1;
            tally.future_timestamps += u64::from(facts.future_ts().is_some());
            if facts.is_step() {
                tally.note_step(facts.ts);
            }
        }
        self.rejections.iter().for_each(|rejection| tally.note_rejection(rejection));
        self.tally = tally;
    }
}
