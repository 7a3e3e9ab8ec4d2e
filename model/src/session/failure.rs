//! What tells one kind of failed call from another.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::batch::{Batch, Row};
use crate::record::{FailureClass, LabelField};

const SIGNATURE_BITS: u32 = 36;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FailureKind<'a> {
    pub agent: &'a str,
    /// All of production is one, and has none.
    pub environment: Option<&'a str>,
    pub tool: Option<&'a str>,
    pub model: Option<&'a str>,
    pub class: FailureClass,
    pub signature: Option<&'a str>,
}

/// The hash of a [`FailureKind`]. It is stable across builds, so it may be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FailureId(u64);

impl<'a> FailureKind<'a> {
    /// `None` unless it is a failed call.
    #[inline]
    pub fn of(batch: &'a Batch, row: &Row) -> Option<Self> {
        (row.facts.is_step() && row.facts.failure_class.is_failed_call()).then(|| Self {
            agent: batch.label(row, LabelField::Agent).unwrap_or_default(),
            environment: batch.label(row, LabelField::Environment).filter(|_| row.facts.non_production),
            tool: batch.label(row, LabelField::Tool),
            model: batch.called_model(row),
            class: row.facts.failure_class,
            signature: batch.label(row, LabelField::ErrorSignature),
        })
    }

    pub fn id(&self) -> FailureId {
        let hash = |seed, label: Option<&str>| xxh3_64_with_seed(label.map_or(b"\xff", str::as_bytes), seed);
        let call = [Some(self.agent), self.environment, self.tool, self.model, Some(self.class.name())];
        FailureId(call.into_iter().fold(0, hash) << SIGNATURE_BITS | hash(0, self.signature) >> (64 - SIGNATURE_BITS))
    }
}

impl FailureId {
    /// Equal for kinds that differ only in their signature.
    pub fn family(self) -> u64 {
        self.0 >> SIGNATURE_BITS
    }
}
