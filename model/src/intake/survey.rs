//! The fields that some rejected records have, from which a mapping can be guessed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const MAX_PATHS: usize = 60;
const MAX_PATH_BYTES: usize = 80;

/// Each also passes for those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ValueKind {
    Any,
    Flag,
    Text,
    Number,
    Time,
}

/// No value is kept, but for how large the numbers get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueShape {
    pub kind: ValueKind,
    pub highest: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey(pub BTreeMap<String, ValueShape>);

impl Survey {
    pub fn note(&mut self, path: &str, shape: ValueShape) {
        if let Some(known) = self.0.get_mut(path) {
            *known = ValueShape { kind: known.kind.min(shape.kind), highest: known.highest.max(shape.highest) };
        } else if self.0.len() < MAX_PATHS && path.len() <= MAX_PATH_BYTES {
            self.0.insert(path.into(), shape);
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(path, shape)| self.note(path, *shape));
    }
}
