//! The SQL functions that rrsi adds.

pub mod distinct;
mod health;
mod ids;
mod learning;
mod outcome;
mod percentile;
mod price;
mod provider;
mod text;

pub use distinct::approx_distinct;
pub use health::health;
pub use ids::IdsAsText;
pub use learning::{json_texts, kept_share, one_line};
pub use outcome::{is_failed_call, outcome_tests};
pub use percentile::{bucket_of, percentile, usual_percentiles};
pub use price::{charge_nanos, needs_price, price_nanos};
pub use provider::provider_of;
pub use text::{show, words};
