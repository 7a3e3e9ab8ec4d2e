//! `prices.yaml`: dated prices, for steps that do not report their cost.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::{Amount, section};
use crate::money::Nanos;
use crate::pane::ledger::Usage;
use crate::time::Time;

const TOKENS_PER_PRICE: i128 = 1_000_000;

section! {
    Prices {
        models: BTreeMap<String, Vec<ModelPrice>> = BTreeMap::new(),
        tools: BTreeMap<String, Vec<ToolPrice>> = BTreeMap::new(),
    }
}

/// Per million tokens, from the start of a UTC day.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelPrice {
    pub from: NaiveDate,
    pub input: Option<Price>,
    pub cache_read: Option<Price>,
    pub cache_write: Option<Price>,
    pub output: Option<Price>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolPrice {
    pub from: NaiveDate,
    pub per_call: Price,
}

/// Written in dollars.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "Amount", into = "f64")]
pub struct Price(pub Nanos);

impl From<Amount> for Price {
    fn from(dollars: Amount) -> Self {
        Self(Nanos::from_dollars(dollars.0).expect("an amount is finite and small"))
    }
}

impl From<Price> for f64 {
    fn from(price: Price) -> Self {
        price.0.dollars()
    }
}

impl Prices {
    /// What steps of one day cost, to the nearest nano-dollar. `None` if they used a kind of
    /// token that has no price, or if they used no tokens and their tool has no price.
    pub fn cost(&self, day: Time, model: Option<&str>, tool: Option<&str>, usage: &Usage) -> Option<Nanos> {
        let date = day.utc().date_naive();
        let tool_price = in_force(tool.and_then(|tool| self.tools.get(tool)), date, |price| price.from);
        let for_calls = tool_price.map(|price| Nanos(price.per_call.0.0 * i128::from(usage.steps)));
        let tokens = usage.billed_tokens();
        if tokens == [0; 4] {
            return for_calls;
        }
        let price = in_force(self.models.get(model?), date, |price| price.from)?;
        let rates = [price.input, price.cache_read, price.cache_write, price.output];
        let used = tokens.into_iter().zip(rates).filter(|(count, _)| *count > 0);
        let scaled = used.map(|(count, rate)| Some(i128::from(count) * rate?.0.0)).sum::<Option<i128>>()?;
        Some(Nanos((scaled + TOKENS_PER_PRICE / 2) / TOKENS_PER_PRICE) + for_calls.unwrap_or_default())
    }
}

/// Of two prices with the same date, the later in the file wins.
fn in_force<P>(prices: Option<&Vec<P>>, date: NaiveDate, from: impl Fn(&P) -> NaiveDate) -> Option<&P> {
    prices?.iter().filter(|price| from(price) <= date).max_by_key(|price| from(price))
}
