//! The user's config, as tables.

use datafusion::arrow::array::RecordBatch;
use rrsi_model::config::{AGENT_MODULE, ModelPrice, Price, Prices, Tasks, ToolPrice};
use rrsi_model::suggestion::value_text;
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

pub fn prices(prices: &Prices) -> RecordBatch {
    type Row<'p> = (&'p str, Option<&'p ModelPrice>, Option<&'p ToolPrice>);
    let of_models =
        prices.models.iter().flat_map(|(name, dated)| dated.iter().map(move |price| (&**name, Some(price), None)));
    let of_tools =
        prices.tools.iter().flat_map(|(name, dated)| dated.iter().map(move |price| (&**name, None, Some(price))));
    let rows: Vec<Row<'_>> = of_models.chain(of_tools).collect();
    let rate = |pick: fn(&ModelPrice) -> Option<Price>| move |row: &Row<'_>| row.1.and_then(pick).map(f64::from);
    Columns::of(&rows)
        .text("model", |(name, model, _)| model.map(|_| *name))
        .text("tool", |(name, _, tool)| tool.map(|_| *name))
        .day("since", |(_, model, tool)| {
            model.map(|price| price.from).or(tool.map(|price| price.from)).map(Time::start_of)
        })
        .number("input", rate(|price| price.input))
        .number("cache_read", rate(|price| price.cache_read))
        .number("cache_write", rate(|price| price.cache_write))
        .number("output", rate(|price| price.output))
        .number("per_call", |(.., tool)| tool.map(|price| f64::from(price.per_call)))
        .finish()
}
