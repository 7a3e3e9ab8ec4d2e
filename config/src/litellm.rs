//! LiteLLM's `model_prices_and_context_window.json`, as the prices of each model.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use rrsi_model::money::Nanos;
use rrsi_support::decimal::Decimal;
use serde_json::{Map, Value};

use crate::{LongPromptPrice, ModelPrice, Price, Rates};

/// In the order of [`Rates`], in dollars for one token.
const KEYS: [&str; 4] =
    ["input_cost_per_token", "cache_read_input_token_cost", "cache_creation_input_token_cost", "output_cost_per_token"];
/// It describes the format.
const SAMPLE: &str = "sample_spec";

#[derive(Default)]
pub struct PriceList {
    pub models: BTreeMap<String, ModelPrice>,
    /// Those that have token prices which cannot be used, with why.
    pub refused: BTreeMap<String, String>,
}

impl PriceList {
    /// An entry that names another with `alias_of` gets that one's prices.
    pub fn read(entries: &Map<String, Value>, from: NaiveDate) -> Self {
        let mut list = Self::default();
        for (name, entry) in entries.iter().filter(|(name, _)| *name != SAMPLE) {
            let entry = entry["alias_of"].as_str().and_then(|other| entries.get(other)).unwrap_or(entry);
            match model_price(entry, from) {
                Ok(price) => list.models.extend(price.map(|price| (name.clone(), price))),
                Err(problem) => drop(list.refused.insert(name.clone(), problem)),
            }
        }
        list
    }
}

fn rates(entry: &Value, suffix: &str) -> Result<Rates, String> {
    let mut rates = Rates::default();
    for (rate, key) in rates.iter_mut().zip(KEYS.map(|key| format!("{key}{suffix}"))) {
        let Some(value) = entry.get(&key).filter(|value| !value.is_null()) else { continue };
        let per_million = Decimal::parse(value.to_string().trim_matches('"')).and_then(|dollars| dollars.scaled(15));
        let nanos = per_million.map(Nanos).filter(|nanos| (Nanos(0)..=Nanos::MAX_AMOUNT).contains(nanos));
        *rate = Some(Price(nanos.ok_or_else(|| format!("{key} is not a price from 0 to 1 dollar"))?));
    }
    Ok(rates)
}

/// `None` for what is not billed by the token.
fn model_price(entry: &Value, from: NaiveDate) -> Result<Option<ModelPrice>, String> {
    let mut tiers = BTreeMap::from([(0, rates(entry, "")?)]);
    for key in entry.as_object().into_iter().flat_map(Map::keys) {
        let Some(suffix) = KEYS.iter().find_map(|known| key.strip_prefix(known)) else { continue };
        let length = suffix.strip_prefix("_above_").and_then(|rest| rest.strip_suffix("_tokens"));
        if let Some(above) = length.and_then(|length| length.replace('k', "000").parse().ok()) {
            tiers.insert(above, rates(entry, suffix)?);
        }
    }
    for tier in entry["tiered_pricing"].as_array().into_iter().flatten() {
        if let Some(above) = tier["range"][0].as_f64() {
            tiers.insert(above as i64, rates(tier, "")?);
        }
    }
    let [input, cache_read, cache_write, output] = tiers.remove(&0).unwrap_or_default();
    if input.is_none() && output.is_none() {
        return Ok(None);
    }
    let long_prompts = tiers.into_iter().map(|(above, [input, cache_read, cache_write, output])| {
        Ok(LongPromptPrice { above: above.try_into()?, input, cache_read, cache_write, output })
    });
    let long_prompts = long_prompts.collect::<Result<_, String>>()?;
    Ok(Some(ModelPrice { from, input, cache_read, cache_write, output, long_prompts }))
}
