//! What the last week's steps would have cost under a scenario, and the rest of the month at that rate.

use chrono::NaiveDate;
use rrsi_config::{Prices, Scenario};
use rrsi_model::money::Nanos;
use rrsi_model::time::{DAY, Time};
use serde::Serialize;

use super::{Estimate, Forecast, Used};

const DAYS: u32 = 7;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct WhatIf {
    pub since: NaiveDate,
    pub actual_usd: f64,
    pub what_if_usd: f64,
    pub repriced_steps: i64,
    /// The scenario is about them, but they lack a cost, tokens or a price to compare by.
    pub steps_left_as_is: i64,
    /// If it held from now on.
    pub month_end: Option<Estimate>,
}

struct Repricing<'a> {
    scenario: &'a Scenario,
    old: &'a Prices,
    new: Prices,
    now: Time,
}

impl WhatIf {
    pub fn of(
        scenario: &Scenario,
        used: &[Used],
        forecast: &Forecast,
        prices: &Prices,
        now: Time,
    ) -> Result<Self, String> {
        let is_known = |name: &&String| {
            let is_used = |row: &Used| [&row.model, &row.tool].into_iter().flatten().any(|used| used == *name);
            prices.of_model(name).is_some() || prices.tools.contains_key(*name) || used.iter().any(is_used)
        };
        let is_target = |name: &String| scenario.switch.values().any(|target| target == name);
        let mut names = scenario.switch.keys().chain(scenario.prices.keys().filter(|name| !is_target(name)));
        if let Some(unknown) = names.find(|name| !is_known(name)) {
            return Err(format!("`{unknown}` has no price, and no recent step has used it"));
        }
        let repricing = Repricing { scenario, old: prices, new: scenario.applied_to(prices, now)?, now };

        let since = now.floor(DAY) - DAYS * DAY;
        let mut actual = Nanos(0);
        let mut changed = Nanos(0);
        let mut repriced_steps = 0;
        let mut steps_left_as_is = 0;
        for row in used.iter().filter(|row| row.start >= since) {
            let cost = repricing.is_about(row).then(|| repricing.cost_of(row));
            match cost {
                Some(Some(_)) => repriced_steps += row.steps,
                Some(None) => steps_left_as_is += row.steps,
                None => {}
            }
            actual += row.cost().unwrap_or_default();
            changed += cost.flatten().or(row.cost()).unwrap_or_default();
        }
        let actual_usd = actual.dollars();
        let what_if_usd = changed.dollars();
        let spent = forecast.spent_usd;
        let month_end = forecast.month_end.filter(|_| actual_usd > 0.0);
        let month_end = month_end.map(|end| end.map(|usd| spent + (usd - spent) * what_if_usd / actual_usd));
        Ok(Self {
            since: since.utc().date_naive(),
            actual_usd,
            what_if_usd,
            repriced_steps,
            steps_left_as_is,
            month_end,
        })
    }
}

impl Repricing<'_> {
    /// A tool call that only carries a model's label has not called it.
    fn model_of<'r>(&self, row: &'r Used) -> Option<&'r str> {
        let has_tokens = row.input_tokens + row.output_tokens > 0;
        row.model.as_deref().filter(|_| has_tokens || (row.tool.is_none() && row.cost_nanos.is_some()))
    }

    fn entry<'s, T>(&self, by_model: &'s std::collections::BTreeMap<String, T>, row: &Used) -> Option<&'s T> {
        let model = self.old.own_name(self.model_of(row)?);
        by_model.iter().find(|(name, _)| self.old.own_name(name) == model).map(|(_, entry)| entry)
    }

    fn is_about(&self, row: &Used) -> bool {
        let Scenario { switch, prices } = self.scenario;
        let is_about_tool = row.tool.as_ref().is_some_and(|tool| prices.contains_key(tool));
        is_about_tool || self.entry(switch, row).is_some() || self.entry(prices, row).is_some()
    }

    /// A reported cost may hold a discount, so it changes in proportion to the list price.
    fn cost_of(&self, row: &Used) -> Option<Nanos> {
        let actual = row.cost()?;
        let target = self.entry(&self.scenario.switch, row);
        let cost = |prices: &Prices, model| {
            prices.cost(self.now, model, row.tool.as_deref(), &row.usage(), row.billing.prompt_tokens())
        };
        let listed = cost(self.old, row.model.as_deref()).filter(|listed| listed.0 > 0);
        let new = cost(&self.new, target.map(String::as_str).or(row.model.as_deref()));
        let times = |factor: f64| Nanos((actual.0 as f64 * factor).round() as i128);
        let of_tool = || self.scenario.prices.get(row.tool.as_ref().filter(|_| self.model_of(row).is_none())?);
        match (listed, new) {
            _ if target.is_some() => new,
            (Some(listed), Some(new)) if listed != actual => Some(times(new.0 as f64 / listed.0 as f64)),
            (_, Some(new)) => Some(new),
            (_, None) => Some(times(self.entry(&self.scenario.prices, row).or_else(of_tool)?.factor?.0)),
        }
    }
}
