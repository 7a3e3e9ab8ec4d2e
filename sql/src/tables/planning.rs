//! `cost_forecast`, `cost_what_if` and `capacity`: sums from SQL, carried forward by [`crate::planning`].

use std::collections::BTreeMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, plan_datafusion_err};
use rrsi_config::{LoadMeasure, PRICES_FILE};
use rrsi_model::time::Time;
use rrsi_store::columns::Columns;
use serde::Deserialize;

use super::QueryContext;
use crate::planning::{Forecast, Headroom, Used, WhatIf, history_since};
use crate::spend::{Dimension, usage_by};
use crate::statement::Literal;

#[derive(Deserialize)]
struct UsedByAgent {
    agent: String,
    #[serde(flatten)]
    used: Used,
}

#[derive(Deserialize)]
struct DayPeaks {
    provider: String,
    start: Time,
    #[serde(flatten)]
    peaks: BTreeMap<LoadMeasure, f64>,
}

async fn of_history<Row: serde::de::DeserializeOwned>(context: &QueryContext<'_>, sql: &str) -> Result<Vec<Row>> {
    context.rows(sql, &[("since", Literal::Time(history_since(context.query.snapshot.now)))]).await
}

/// The whole fleet's, and then each agent's.
pub async fn forecasts(context: &QueryContext<'_>) -> Result<Vec<(Option<String>, Forecast)>> {
    let mut by_agent: BTreeMap<Option<String>, Vec<Used>> = [(None, Vec::new())].into();
    for UsedByAgent { agent, used } in of_history(context, &usage_by(&[Dimension::Agent], "start >= $since")).await? {
        [None, Some(agent)].into_iter().for_each(|key| by_agent.entry(key).or_default().push(used.clone()));
    }
    Ok(by_agent.into_iter().map(|(agent, used)| (agent, Forecast::of(&used, context.query.snapshot.now))).collect())
}

pub fn encode_forecasts(rows: &[(Option<String>, Forecast)]) -> RecordBatch {
    Columns::of(rows)
        .text("agent", |(agent, _)| agent.as_deref())
        .day("month", |(_, forecast)| Time::start_of(forecast.month))
        .number("spent_usd", |(_, forecast)| forecast.spent_usd)
        .number("forecast_usd", |(_, forecast)| forecast.month_end.map(|end| end.middle))
        .number("low_usd", |(_, forecast)| forecast.month_end.map(|end| end.low))
        .number("high_usd", |(_, forecast)| forecast.month_end.map(|end| end.high))
        .number("straight_line_usd", |(_, forecast)| forecast.straight_line_usd)
        .number("growth_per_day", |(_, forecast)| forecast.growth_per_day)
        .integer("history_days", |(_, forecast)| forecast.history_days as i64)
        .number("unpriced_share", |(_, forecast)| forecast.unpriced_share)
        .finish()
}

pub async fn what_ifs(context: &QueryContext<'_>) -> Result<Vec<(String, WhatIf)>> {
    let prices = &context.config.prices;
    let now = context.query.snapshot.now;
    let used: Vec<Used> = of_history(context, &usage_by(&[], "start >= $since")).await?;
    let forecast = Forecast::of(&used, now);
    let weighed =
        prices.scenarios.iter().map(|(name, scenario)| match WhatIf::of(scenario, &used, &forecast, prices, now) {
            Ok(what_if) => Ok((name.clone(), what_if)),
            Err(problem) => Err(plan_datafusion_err!("{PRICES_FILE}: scenarios.{name}: {problem}")),
        });
    weighed.collect()
}

pub fn encode_what_ifs(rows: &[(String, WhatIf)]) -> RecordBatch {
    Columns::of(rows)
        .text("scenario", |(name, _)| name.as_str())
        .day("since", |(_, what_if)| Time::start_of(what_if.since))
        .number("actual_usd", |(_, what_if)| what_if.actual_usd)
        .number("what_if_usd", |(_, what_if)| what_if.what_if_usd)
        .integer("repriced_steps", |(_, what_if)| what_if.repriced_steps)
        .integer("steps_left_as_is", |(_, what_if)| what_if.steps_left_as_is)
        .number("forecast_usd", |(_, what_if)| what_if.month_end.map(|end| end.middle))
        .number("low_usd", |(_, what_if)| what_if.month_end.map(|end| end.low))
        .number("high_usd", |(_, what_if)| what_if.month_end.map(|end| end.high))
        .finish()
}

/// Each limit that is declared, and each measure that has had any load.
pub async fn capacity(context: &QueryContext<'_>) -> Result<Vec<(String, LoadMeasure, Headroom)>> {
    let peaks = LoadMeasure::ALL.iter().map(|measure| format!(", CAST(max({measure}) AS DOUBLE) AS {measure}"));
    let sql = format!(
        "SELECT provider, date_trunc('day', \"minute\") AS start{} FROM load_by_minute WHERE \"minute\" >= $since GROUP BY 1, 2",
        String::from_iter(peaks)
    );
    let providers = &context.config.prices.providers;
    let limit = |provider: &str, measure| providers.get(provider)?.limit(measure);
    let mut days: BTreeMap<(String, LoadMeasure), BTreeMap<Time, f64>> = BTreeMap::new();
    for provider in providers.keys() {
        let limited = LoadMeasure::ALL.iter().filter(|measure| limit(provider, **measure).is_some());
        days.extend(limited.map(|measure| ((provider.clone(), *measure), BTreeMap::new())));
    }
    for DayPeaks { provider, start, peaks } in of_history(context, &sql).await? {
        let is_shown = |measure: LoadMeasure| !measure.is_part_of_tokens() || limit(&provider, measure).is_some();
        for (measure, peak) in peaks.into_iter().filter(|(measure, peak)| *peak > 0.0 && is_shown(*measure)) {
            days.entry((provider.clone(), measure)).or_default().insert(start, peak);
        }
    }
    let assess = |((provider, measure), peaks): ((String, LoadMeasure), _)| {
        let headroom = Headroom::of(&peaks, limit(&provider, measure), context.query.snapshot.now);
        (provider, measure, headroom)
    };
    Ok(days.into_iter().map(assess).collect())
}

pub fn encode_capacity(rows: &[(String, LoadMeasure, Headroom)]) -> RecordBatch {
    Columns::of(rows)
        .text("provider", |(provider, ..)| provider.as_str())
        .text("measure", |(_, measure, _)| measure.name())
        .number("declared_limit", |(.., room)| room.limit)
        .number("peak", |(.., room)| room.peak)
        .day("peak_day", |(.., room)| room.peak_day)
        .number("headroom", |(.., room)| room.share_left())
        .number("growth_per_day", |(.., room)| room.growth_per_day)
        .day("runs_out_on", |(.., room)| room.runs_out_on)
        .finish()
}
