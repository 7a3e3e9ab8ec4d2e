//! The user's config, as tables.

use datafusion::arrow::array::RecordBatch;
use rrsi_config::{AGENT_MODULE, LoadMeasure, Price, Prices, Rates, Tasks};
use rrsi_model::text::value_text;
use rrsi_model::time::Time;
use rrsi_store::columns::Columns;

/// One row for each agent itself, with NULL for what only tools have, and one for each tool.
pub fn modules(tasks: &Tasks) -> RecordBatch {
    let mut rows = Vec::new();
    for (agent, config) in &tasks.agents {
        let tool = |module| config.tools.get(module).filter(|_| module != AGENT_MODULE);
        rows.extend(config.modules().map(|(module, _)| (agent.as_str(), module, tool(module))));
    }
    Columns::of(&rows)
        .text("agent", |(agent, ..)| *agent)
        .text("module", |(_, module, _)| *module)
        .flag("idempotent", |(.., tool)| tool.map(|tool| tool.idempotent))
        .flag("empty_ok", |(.., tool)| tool.map(|tool| tool.empty_ok))
        .finish()
}

pub fn parameters(tasks: &Tasks) -> RecordBatch {
    let mut rows = Vec::new();
    for (agent, config) in &tasks.agents {
        for (module, parameters) in config.modules() {
            rows.extend(
                parameters
                    .iter()
                    .map(|(name, declared)| ([agent, module, name], declared, value_text(&declared.default))),
            );
        }
    }
    Columns::of(&rows)
        .text("agent", |(names, ..)| names[0])
        .text("module", |(names, ..)| names[1])
        .text("parameter", |(names, ..)| names[2])
        .text("declared_type", |(_, declared, _)| declared.kind.name())
        .text("default_value", |(.., default)| default.as_str())
        .number("min_number", |(_, declared, _)| declared.min)
        .number("max_number", |(_, declared, _)| declared.max)
        .finish()
}

/// An alias has the rows of its model.
pub fn prices(prices: &Prices) -> RecordBatch {
    type Row<'p> = (&'p str, Time, Option<(i64, Rates)>, Option<Price>);
    let mut rows: Vec<Row<'_>> = Vec::new();
    for name in prices.models.keys().chain(prices.aliases.keys()) {
        for price in prices.of_model(name).into_iter().flatten() {
            let lengths = [0].into_iter().chain(price.long_prompts.iter().map(|tier| tier.above.0));
            rows.extend(
                lengths.map(|above| (&**name, Time::start_of(price.from), Some((above, price.rates(above + 1))), None)),
            );
        }
    }
    for (name, dated) in &prices.tools {
        rows.extend(dated.iter().map(|price| (&**name, Time::start_of(price.from), None, Some(price.per_call))));
    }
    let rate = |kind: usize| move |row: &Row<'_>| row.2.and_then(|(_, rates)| rates[kind]).map(f64::from);
    Columns::of(&rows)
        .text("model", |(name, _, model, _)| model.map(|_| *name))
        .text("tool", |(name, .., tool)| tool.map(|_| *name))
        .day("since", |(_, since, ..)| *since)
        .number("input", rate(0))
        .number("cache_read", rate(1))
        .number("cache_write", rate(2))
        .number("output", rate(3))
        .number("per_call", |(.., tool)| tool.map(f64::from))
        .integer("above_tokens", |(_, _, model, _)| model.map(|(above, _)| above))
        .finish()
}

pub fn providers(prices: &Prices) -> RecordBatch {
    let rows = Vec::from_iter(&prices.providers);
    let named = Columns::of(&rows).text("provider", |(name, _)| name.as_str());
    let limits = LoadMeasure::ALL.iter().fold(named, |columns, measure| {
        columns.number(&format!("{measure}_limit"), |(_, provider)| provider.limit(*measure))
    });
    limits.finish()
}
