//! `scenarios` in `prices.yaml`: prices and models as they might be.

use std::collections::BTreeMap;

use rrsi_model::money::Nanos;
use rrsi_model::time::Time;

use crate::{Amount, ModelPrice, Price, Prices, ToolPrice, UpTo, in_force, section};

section! {
    Scenario {
        /// The model whose steps go to another, and that other.
        switch: BTreeMap<String, String> = BTreeMap::new(),
        /// By model or tool.
        prices: BTreeMap<String, NewPrice> = BTreeMap::new(),
    }
}

section! {
    /// What it leaves out is today's price, times `factor`.
    NewPrice {
        factor: Option<UpTo<1000>> = None,
        input: Option<Price> = None,
        cache_read: Option<Price> = None,
        cache_write: Option<Price> = None,
        output: Option<Price> = None,
        per_call: Option<Price> = None,
    }
}

impl NewPrice {
    fn scale(&self, price: &mut Option<Price>) {
        let factor = self.factor.map_or(1.0, f64::from);
        price.iter_mut().for_each(|price| price.0 = Nanos((price.0.0 as f64 * factor).round() as i128));
    }

    fn change(&self, price: &mut ModelPrice) {
        let stated = [self.input, self.cache_read, self.cache_write, self.output];
        let rates = [&mut price.input, &mut price.cache_read, &mut price.cache_write, &mut price.output];
        for (rate, stated) in rates.into_iter().zip(stated) {
            self.scale(rate);
            *rate = stated.or(*rate);
        }
        for tier in &mut price.long_prompts {
            [&mut tier.input, &mut tier.cache_read, &mut tier.cache_write, &mut tier.output]
                .into_iter()
                .for_each(|rate| self.scale(rate));
        }
    }
}

impl Scenario {
    /// From `OLD=NEW`, and from `NAME=0.8x` or `NAME:KIND=DOLLARS`.
    pub fn parse<'t>(
        switches: impl Iterator<Item = &'t str>,
        prices: impl Iterator<Item = &'t str>,
    ) -> Result<Self, String> {
        let mut scenario = Self::default();
        for text in switches {
            let (old, new) = text.split_once('=').ok_or_else(|| format!("`{text}` is no switch; write OLD=NEW"))?;
            scenario.switch.insert(old.trim().into(), new.trim().into());
        }
        for text in prices {
            scenario.add_price(text).ok_or_else(|| {
                format!(
                    "`{text}` is no price; write NAME=0.8x, or NAME:KIND=DOLLARS with input, cache_read, cache_write, \
                     output or per_call"
                )
            })?;
        }
        Ok(scenario)
    }

    fn add_price(&mut self, text: &str) -> Option<()> {
        let (name, value) = text.rsplit_once('=').map(|(name, value)| (name.trim(), value.trim()))?;
        if let Some(factor) = value.strip_suffix('x') {
            self.prices.entry(name.into()).or_default().factor = Some(factor.parse::<f64>().ok()?.try_into().ok()?);
            return Some(());
        }
        let (name, kind) = name.rsplit_once(':')?;
        let new = self.prices.entry(name.into()).or_default();
        let slot = match kind {
            "input" => &mut new.input,
            "cache_read" => &mut new.cache_read,
            "cache_write" => &mut new.cache_write,
            "output" => &mut new.output,
            "per_call" => &mut new.per_call,
            _ => return None,
        };
        *slot = Some(Amount::try_from(value.parse::<f64>().ok()?).ok()?.into());
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.switch.is_empty() && self.prices.is_empty()
    }

    /// The prices that would be in force from today.
    pub fn applied_to(&self, prices: &Prices, now: Time) -> Result<Prices, String> {
        let from = now.utc().date_naive();
        let mut changed = prices.clone();
        let of_model = |prices: &Prices, name: &str| in_force(prices.of_model(name), from, |price| price.from).cloned();
        for (name, new) in &self.prices {
            let unpriced = ModelPrice {
                from,
                input: Default::default(),
                cache_read: Default::default(),
                cache_write: Default::default(),
                output: Default::default(),
                long_prompts: Default::default(),
            };
            let mut price = of_model(prices, name).unwrap_or(unpriced);
            new.change(&mut price);
            changed.models.insert(prices.own_name(name).into(), vec![price]);

            let mut per_call = in_force(prices.tools.get(name), from, |price| price.from).map(|price| price.per_call);
            new.scale(&mut per_call);
            changed
                .tools
                .extend(new.per_call.or(per_call).map(|per_call| (name.clone(), vec![ToolPrice { from, per_call }])));
        }
        let is_priced = |name: &&String| of_model(&changed, name).is_some_and(|price| price.rates(0) != [None; 4]);
        match self.switch.values().find(|name| !is_priced(name)) {
            Some(name) => {
                Err(format!("`{name}` has no price to switch to; give it one in prices.yaml, or in the scenario"))
            }
            None => Ok(changed),
        }
    }
}
