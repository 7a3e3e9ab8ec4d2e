//! The SQL functions that rrsi adds.

mod percentile;
mod price;
mod text;

pub use percentile::percentile;
pub use price::price_nanos;
pub use text::{show, words};
