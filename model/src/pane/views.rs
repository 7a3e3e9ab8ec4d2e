//! The aggregates of a user's own view or metric, before they are made into rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Additive, Sparse};

/// Values in Arrow's row format, which sorts as they do.
pub type Encoded = Vec<u8>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupKey {
    /// Its number in the catalog. An edited view gets a new one.
    pub view: i64,
    pub group: Encoded,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ViewEvent {
    /// Its panes now cover all of history.
    Filled,
    Failed(String),
}

/// One aggregate of one group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Partial {
    Sum {
        count: i64,
        total: i128,
    },
    Histogram(Sparse<u64, i64>),
    /// Every value with its count, so that any can be taken back.
    Values(BTreeMap<Encoded, i64>),
    /// The least value and the count of each slice of time. Only a whole slice can be taken back.
    Least(BTreeMap<i64, (Encoded, i64)>),
}

impl Partial {
    fn add(&mut self, other: &Self) {
        match (self, other) {
            (Self::Sum { count, total }, Self::Sum { count: more, total: amount }) => {
                *count += more;
                *total = total.wrapping_add(*amount);
            }
            (Self::Histogram(ours), Self::Histogram(theirs)) => ours.add(theirs),
            (Self::Values(ours), Self::Values(theirs)) => {
                for (value, more) in theirs {
                    if *ours.entry(value.clone()).and_modify(|count| *count += more).or_insert(*more) == 0 {
                        ours.remove(value);
                    }
                }
            }
            (Self::Least(ours), Self::Least(theirs)) => {
                for (slice, (value, more)) in theirs {
                    let (least, count) = ours.entry(*slice).or_insert_with(|| (value.clone(), 0));
                    *count += more;
                    if *count == 0 {
                        ours.remove(slice);
                    } else if value < least {
                        least.clone_from(value);
                    }
                }
            }
            _ => unreachable!("the panes of one view have the same aggregates"),
        }
    }

    /// How many entries it has. None means zero.
    pub fn entries(&self) -> usize {
        match self {
            Self::Sum { count, total } => usize::from(*count != 0 || *total != 0),
            Self::Histogram(counts) => counts.entries().len(),
            Self::Values(values) => values.len(),
            Self::Least(slices) => slices.len(),
        }
    }
}

/// All aggregates of one group. With no parts, each is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partials {
    pub rows: i64,
    pub parts: Vec<Partial>,
}

impl Additive for Partials {
    fn add(&mut self, other: &Self) {
        self.rows += other.rows;
        match self.parts.is_empty() {
            true => self.parts.clone_from(&other.parts),
            false => self.parts.iter_mut().zip(&other.parts).for_each(|(ours, theirs)| ours.add(theirs)),
        }
    }

    fn negate(&mut self) {
        self.rows = -self.rows;
        for part in &mut self.parts {
            match part {
                Partial::Sum { count, total } => *part = Partial::Sum { count: -*count, total: total.wrapping_neg() },
                Partial::Histogram(counts) => counts.negate(),
                Partial::Values(values) => values.values_mut().for_each(|count| *count = -*count),
                Partial::Least(slices) => slices.values_mut().for_each(|(_, count)| *count = -*count),
            }
        }
    }

    fn is_zero(&self) -> bool {
        self.rows == 0 && self.parts.iter().all(|part| part.entries() == 0)
    }
}
