//! Spans on their way to becoming records.
//!
//! A span often lacks its session and agent, which an ancestor names and sends later, and may repeat the
//! tokens of its descendants. So every span leaves a [`Node`] in its trace, and the [`Work`] in it waits in
//! a table until the trace tells both. Nodes and waiting work are stored, so their JSON is part
//! of the data format.

mod packed;
pub mod work;

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::record::{Field, Fingerprint};
use crate::time::Time;
use crate::{Label, named_enum};

pub use self::packed::PackedTexts;
pub use self::work::{Content, Settled, SpanUsage, Work};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TraceId(pub u128);

impl TraceId {
    /// Evenly spread bits, to choose a worker by. Not every sender's ids are random.
    pub fn route(self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpanId(pub u64);

impl SpanId {
    /// The parent of a root.
    pub const NONE: Self = Self(0);
}

named_enum! {
    pub enum Role {
        Tool = "tool",
        Model = "model",
        Agent = "agent",
        /// It only holds others, such as a chain or a request.
        Other = "other",
    }
}

/// Values of the fields that the table of fields finds in OTLP.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldValues(pub Vec<(Field, Label)>);

impl FieldValues {
    #[inline]
    pub fn get(&self, field: Field) -> Option<&str> {
        self.0.iter().find(|(known, _)| *known == field).map(|(_, value)| value.as_str())
    }

    /// Adds those that it lacks.
    pub fn fill_from(&mut self, other: &Self) {
        for (field, value) in &other.0 {
            if self.get(*field).is_none() {
                self.0.push((*field, value.clone()));
            }
        }
    }
}

/// What a span passes down to its descendants.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels {
    pub session: Option<Label>,
    pub agent: Option<Label>,
    pub tenant: Option<Label>,
    pub capability: Option<Label>,
    /// Each feature flag's variant, with its key if that was given.
    pub variants: Vec<(Option<Label>, Label)>,
    #[serde(default)]
    pub fields: FieldValues,
}

impl Labels {
    /// A program has other flags too. That of rrsi is named after the agent.
    pub fn version_of(&self, agent: &str) -> Option<&Label> {
        let with_key = |key| self.variants.iter().find(|(known, _)| known.as_deref() == key);
        with_key(Some(agent)).or_else(|| with_key(None)).map(|(_, variant)| variant)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub id: SpanId,
    pub parent: SpanId,
    pub role: Role,
    pub ended: Time,
    pub has_usage: bool,
    pub is_billed: bool,
    pub labels: Option<Arc<Labels>>,
    /// A hash of why it failed, if it did.
    pub error: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spans {
    pub nodes: Vec<(TraceId, Node)>,
    pub work: Vec<Arc<Work>>,
}

impl Spans {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.work.is_empty()
    }

    /// Each trace goes wholly to one of them.
    pub fn deal(self, owners: usize) -> Vec<Self> {
        let room = |items: usize| items.min(items / owners * 5 / 4 + 8);
        let share = |_| Self {
            nodes: Vec::with_capacity(room(self.nodes.len())),
            work: Vec::with_capacity(room(self.work.len())),
        };
        let mut shares = Vec::from_iter((0..owners).map(share));
        let owner = |trace: TraceId| trace.route() as usize % owners;
        self.nodes.into_iter().for_each(|node| shares[owner(node.0)].nodes.push(node));
        self.work.into_iter().for_each(|work| shares[owner(work.trace)].work.push(work));
        shares
    }
}

/// What a commit must store, for a restart to find the table as it is.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// A later one of the same span says that it was billed.
    pub nodes: Vec<(TraceId, Node)>,
    pub held: HashMap<Fingerprint, Arc<Work>>,
    /// These were held before. They go first, since one of them may have been sent and held again.
    pub released: Vec<Fingerprint>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.held.is_empty() && self.released.is_empty()
    }

    pub fn add(&mut self, later: Self) {
        later.released.into_iter().for_each(|fingerprint| self.release(fingerprint));
        self.held.extend(later.held);
        self.nodes.extend(later.nodes);
    }

    pub fn release(&mut self, fingerprint: Fingerprint) {
        if self.held.remove(&fingerprint).is_none() {
            self.released.push(fingerprint);
        }
    }
}
