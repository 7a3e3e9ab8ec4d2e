//! Lets any pane value be the difference of a differential collection.

use differential_dataflow::difference::{IsZero, Semigroup};
use rrsi_model::pane::Additive;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Difference<V>(pub V);

impl<V: Additive> IsZero for Difference<V> {
    fn is_zero(&self) -> bool {
        self.0.is_zero()
    }
}

impl<V: Additive> Semigroup for Difference<V> {
    fn plus_equals(&mut self, other: &Self) {
        self.0.add(&other.0);
    }
}
