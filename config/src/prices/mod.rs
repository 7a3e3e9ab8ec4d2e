//! `prices.yaml`: dated prices, for steps that do not report their cost.

mod providers;
mod scenario;

use std::collections::BTreeMap;

use chrono::NaiveDate;
use rrsi_model::money::Nanos;
use rrsi_model::pane::ledger::{Billing, Charge, LONG_PROMPTS, Pricing, Usage};
use rrsi_model::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Amount, section};

pub use self::providers::*;
pub use self::scenario::*;

const TOKENS_PER_PRICE: i128 = 1_000_000;

section! {
    Prices {
        models: ModelPrices = BTreeMap::new(),
        /// Other names that steps give a model, such as dated ones.
        aliases: BTreeMap<String, String> = BTreeMap::new(),
        tools: BTreeMap<String, Vec<ToolPrice>> = BTreeMap::new(),
        providers: BTreeMap<String, Provider> = BTreeMap::new(),
        /// The rows of `cost_what_if`.
        scenarios: BTreeMap<String, Scenario> = BTreeMap::new(),
    }
}

/// Per million tokens, from the start of a UTC day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelPrice {
    pub from: NaiveDate,
    pub input: Option<Price>,
    pub cache_read: Option<Price>,
    pub cache_write: Option<Price>,
    pub output: Option<Price>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub long_prompts: Vec<LongPromptPrice>,
}

/// For all tokens of a step with more input tokens than `above`. A kind that it leaves out keeps its price.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LongPromptPrice {
    pub above: PromptLength,
    pub input: Option<Price>,
    pub cache_read: Option<Price>,
    pub cache_write: Option<Price>,
    pub output: Option<Price>,
}

/// One of those by which the ledger keeps steps apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "i64")]
#[schemars(extend("enum" = LONG_PROMPTS))]
pub struct PromptLength(pub i64);

impl TryFrom<i64> for PromptLength {
    type Error = String;
    fn try_from(tokens: i64) -> Result<Self, String> {
        let problem = || format!("a price cannot change above {tokens} tokens, only above one of {LONG_PROMPTS:?}");
        LONG_PROMPTS.contains(&tokens).then_some(Self(tokens)).ok_or_else(problem)
    }
}

/// In the order of [`Usage::billed_tokens`].
pub type Rates = [Option<Price>; 4];

impl ModelPrice {
    pub fn rates(&self, prompt_tokens: i64) -> Rates {
        std::array::from_fn(|kind| {
            let passed = self.long_prompts.iter().filter(|tier| prompt_tokens > tier.above.0);
            let priced = passed.filter_map(|tier| {
                Some((tier.above, [tier.input, tier.cache_read, tier.cache_write, tier.output][kind]?))
            });
            let highest = priced.max_by_key(|(above, _)| *above).map(|(_, price)| price);
            highest.or([self.input, self.cache_read, self.cache_write, self.output][kind])
        })
    }
}

pub type ModelPrices = BTreeMap<String, Vec<ModelPrice>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolPrice {
    pub from: NaiveDate,
    pub per_call: Price,
}

/// Written in dollars.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// A name that prices.yaml has, as a model or an alias, keeps what that says.
    pub(crate) fn add_imported(&mut self, imported: ModelPrices) {
        for (name, dated) in imported.into_iter().filter(|(name, _)| !self.aliases.contains_key(name)) {
            self.models.entry(name).or_insert(dated);
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        for (alias, model) in &self.aliases {
            if self.models.contains_key(alias) {
                return Err(format!("`{alias}` is both a model and an alias"));
            }
            if !self.models.contains_key(model) {
                return Err(format!("the alias `{alias}` names `{model}`, which is no model with a price"));
            }
        }
        self.check_providers()
    }

    /// Of a model, which may be named by an alias.
    pub fn own_name<'n>(&'n self, name: &'n str) -> &'n str {
        self.aliases.get(name).map_or(name, String::as_str)
    }

    pub fn of_model(&self, name: &str) -> Option<&Vec<ModelPrice>> {
        self.models.get(self.own_name(name))
    }

    /// What steps of one day cost, to the nearest nano-dollar. `None` if they used a kind of
    /// token that has no price, or if they used no tokens and their tool has no price.
    pub fn cost(
        &self,
        day: Time,
        model: Option<&str>,
        tool: Option<&str>,
        usage: &Usage,
        prompt_tokens: i64,
    ) -> Option<Nanos> {
        let date = day.utc().date_naive();
        let tool_price = in_force(tool.and_then(|tool| self.tools.get(tool)), date, |price| price.from);
        let for_calls = tool_price.map(|price| Nanos(price.per_call.0.0 * i128::from(usage.steps)));
        let tokens = usage.billed_tokens();
        if tokens == [0; 4] {
            return for_calls;
        }
        let rates = in_force(self.of_model(model?), date, |price| price.from)?.rates(prompt_tokens);
        let used = tokens.into_iter().zip(rates).filter(|(count, _)| *count > 0);
        let scaled = used.map(|(count, rate)| Some(i128::from(count) * rate?.0.0)).sum::<Option<i128>>()?;
        Some(Nanos((scaled + TOKENS_PER_PRICE / 2) / TOKENS_PER_PRICE) + for_calls.unwrap_or_default())
    }
}

/// A cost that a step reported comes before any price.
impl Pricing for Prices {
    #[inline]
    fn charge(&self, billing: Billing, usage: &Usage, day: Time, model: Option<&str>, tool: Option<&str>) -> Charge {
        let otherwise = if billing.needs_price() { Charge::Unpriced } else { Charge::Free };
        match billing {
            Billing::REPORTED => Charge::Cost(usage.reported),
            _ if otherwise == Charge::Free && self.tools.is_empty() => Charge::Free,
            _ => self.cost(day, model, tool, usage, billing.prompt_tokens()).map_or(otherwise, Charge::Cost),
        }
    }
}

/// Of two prices with the same date, the later in the file wins.
pub fn in_force<P>(prices: Option<&Vec<P>>, date: NaiveDate, from: impl Fn(&P) -> NaiveDate) -> Option<&P> {
    prices?.iter().filter(|price| from(price) <= date).max_by_key(|price| from(price))
}
