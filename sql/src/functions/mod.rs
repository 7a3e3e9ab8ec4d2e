//! The SQL functions that rrsi adds.

mod percentile;
mod price;
mod provider;
mod text;

pub use percentile::{percentile, usual_percentiles};
pub use price::price_nanos;
pub use provider::provider_of;
pub use text::{show, words};
