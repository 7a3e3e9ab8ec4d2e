//! Where spend and load are heading. Each is a series of days, which [`trend`] carries forward.

mod forecast;
mod headroom;
mod trend;
mod what_if;

use rrsi_model::money::Nanos;
use rrsi_model::pane::ledger::{Billing, Usage};
use rrsi_model::time::{DAY, Time};
use serde::{Deserialize, Serialize};

pub use self::forecast::{Forecast, ForecastDay};
pub use self::headroom::Headroom;
pub use self::trend::Estimate;
pub use self::what_if::WhatIf;

const HISTORY_DAYS: u32 = 56;

/// Nothing before this is looked at.
pub fn history_since(now: Time) -> Time {
    now.floor(DAY) - HISTORY_DAYS * DAY
}

/// The steps of one day that have one price.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Used {
    pub start: Time,
    pub model: Option<String>,
    pub tool: Option<String>,
    pub billing: Billing,
    pub steps: i64,
    pub input_tokens: i64,
    pub cache_read_tokens: i64,
    pub cache_write_tokens: i64,
    pub output_tokens: i64,
    pub cost_nanos: Option<u64>,
    pub unpriced_steps: i64,
    pub priced_steps: i64,
}

impl Used {
    pub fn cost(&self) -> Option<Nanos> {
        self.cost_nanos.map(|nanos| Nanos(nanos.into()))
    }

    fn usage(&self) -> Usage {
        let Self { steps, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, .. } = *self;
        Usage { steps, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, ..Usage::default() }
    }
}

/// Of the steps that have a cost or need one. `None` if there are none.
pub fn unpriced_share(priced_steps: i64, unpriced_steps: i64) -> Option<f64> {
    let all = priced_steps + unpriced_steps;
    (all > 0).then(|| unpriced_steps as f64 / all as f64)
}

#[cfg(test)]
mod tests;
