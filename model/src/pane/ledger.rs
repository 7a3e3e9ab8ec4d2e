//! What the steps of one day used, before prices are applied.
//!
//! Panes hold no price, so a corrected price corrects the past. They are split by
//! [`Billing`], which is all that decides whether a step can be priced.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::{Additive, Sparse};
use crate::Label;
use crate::money::Nanos;
use crate::record::Facts;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LedgerKey {
    pub agent: Label,
    pub tenant: Option<Label>,
    pub model: Option<Label>,
    pub tool: Option<Label>,
}

/// With many tenants this runs for nearly every step, so it leaves out the tags and separators that a derived one adds.
impl Hash for LedgerKey {
    #[inline]
    fn hash<S: Hasher>(&self, state: &mut S) {
        state.write(self.agent.as_bytes());
        for label in [&self.tenant, &self.model, &self.tool].into_iter().flatten() {
            state.write(label.as_bytes());
        }
    }
}

/// A price may rise for prompts of more than any of these many tokens. Each splits the panes further.
pub const LONG_PROMPTS: [i64; 11] =
    [32_000, 64_000, 100_000, 128_000, 200_000, 252_000, 256_000, 272_000, 400_000, 512_000, 1_000_000];

/// Either "the step reported its cost", or the set of token kinds that it used, plus 32 for each
/// thousand tokens of the highest of [`LONG_PROMPTS`] that it passed. Stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Billing(pub u16);

impl Billing {
    pub const REPORTED: Self = Self(1 << 4);
    const LENGTH_SHIFT: u32 = 5;

    #[inline]
    pub fn of_step(usage: &Usage, has_reported_cost: bool) -> Self {
        if has_reported_cost {
            return Self::REPORTED;
        }
        let kinds: u16 =
            usage.billed_tokens().iter().enumerate().map(|(kind, count)| u16::from(*count > 0) << kind).sum();
        let passed = LONG_PROMPTS.iter().take_while(|length| usage.input_tokens > **length).last();
        Self(kinds | passed.map_or(0, |length| (length / 1000) as u16) << Self::LENGTH_SHIFT)
    }

    /// Whether such steps are unpriced if they have no cost, and not just free.
    #[inline]
    pub fn needs_price(self) -> bool {
        self.0 != 0
    }

    /// A length of prompt that has the price of all these steps.
    pub fn prompt_tokens(self) -> i64 {
        i64::from(self.0 >> Self::LENGTH_SHIFT) * 1000 + 1
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Usage {
    pub steps: i64,
    pub input_tokens: i64,
    pub cache_read_tokens: i64,
    pub cache_write_tokens: i64,
    pub output_tokens: i64,
    pub reported: Nanos,
}

impl Usage {
    #[inline]
    pub fn of_step(facts: &Facts) -> (Billing, Self) {
        let count = |tokens: Option<u32>| i64::from(tokens.unwrap_or(0));
        let usage = Self {
            steps: 1,
            input_tokens: count(facts.tokens.input),
            cache_read_tokens: count(facts.tokens.cache_read),
            cache_write_tokens: count(facts.tokens.cache_write),
            output_tokens: count(facts.tokens.output),
            reported: Nanos(facts.reported_nanos.unwrap_or(0).into()),
        };
        (Billing::of_step(&usage, facts.reported_nanos.is_some()), usage)
    }

    /// Uncached input, cache reads, cache writes and output: each token once.
    #[inline]
    pub fn billed_tokens(&self) -> [i64; 4] {
        let uncached = self.input_tokens - self.cache_read_tokens - self.cache_write_tokens;
        [uncached, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens]
    }
}

impl Additive for Usage {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.steps += other.steps;
        self.input_tokens += other.input_tokens;
        self.cache_read_tokens += other.cache_read_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.output_tokens += other.output_tokens;
        self.reported += other.reported;
    }

    fn negate(&mut self) {
        *self = Self {
            steps: -self.steps,
            input_tokens: -self.input_tokens,
            cache_read_tokens: -self.cache_read_tokens,
            cache_write_tokens: -self.cache_write_tokens,
            output_tokens: -self.output_tokens,
            reported: Nanos(-self.reported.0),
        };
    }
}

/// What some steps are charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charge {
    Cost(Nanos),
    /// They used tokens that have no price.
    Unpriced,
    /// They have no cost, no tokens and no priced tool.
    Free,
}

impl Charge {
    #[inline]
    pub fn cost(self) -> Option<Nanos> {
        if let Self::Cost(cost) = self { Some(cost) } else { None }
    }
}

/// The pricing rule. The live ledger, session summaries and SQL all go through it.
pub trait Pricing {
    /// For steps of one day that share their billing, model and tool.
    fn charge(&self, billing: Billing, usage: &Usage, day: Time, model: Option<&str>, tool: Option<&str>) -> Charge;
}

pub type Bill = Sparse<Billing, Usage>;

/// The figures of one row of `cost_ledger`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    pub usage: Usage,
    /// `None` if no step is priced.
    pub cost: Option<Nanos>,
    pub unpriced_steps: i64,
}

impl Spend {
    pub fn of(day: Time, key: &LedgerKey, bill: &Bill, prices: &impl Pricing) -> Self {
        let mut spend = Self::default();
        for (billing, usage) in bill.entries() {
            spend.usage.add(usage);
            match prices.charge(*billing, usage, day, key.model.as_deref(), key.tool.as_deref()) {
                Charge::Cost(cost) => *spend.cost.get_or_insert_default() += cost,
                Charge::Unpriced => spend.unpriced_steps += usage.steps,
                Charge::Free => {}
            }
        }
        spend
    }
}
