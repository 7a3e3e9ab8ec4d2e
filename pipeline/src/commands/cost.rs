//! `rrsi cost`.

use anyhow::Result;
use rrsi_decisions::query::Sql;
use rrsi_model::text::value_text;
use rrsi_sql::cost::{PerSuccess, SpendReport};
use rrsi_sql::planning::{Estimate, Forecast, WhatIf};
use rrsi_sql::spend::Dimension;
use rrsi_store::catalog::Catalog;
use rrsi_support::encoding::clip;
use serde_json::{Map, Value, json};

use crate::cli::{Cost, RowFormat};
use crate::output::{columns, count, counted, dollars, percent, print, print_json};

const CAPACITY: &str = "SELECT * FROM capacity ORDER BY headroom NULLS LAST, provider, measure";
const ABSENT: &str = "-";

type Row = Map<String, Value>;

pub fn run(Cost { question, format, folders }: Cost) -> Result<()> {
    let context = folders.load()?;
    let mut runner = context.query_runner();
    let snapshot = Catalog::open_to_read(context.expect_data()?)?.snapshot()?;
    if format == RowFormat::Csv {
        return Ok(print(&rrsi_sql::spreadsheet::csv(&question.spend_rows(&mut runner, snapshot)?.0))?);
    }
    let question = if format == RowFormat::Table { question.with_default_top() } else { question };
    let spend = question.spend(&mut runner, &context.config.prices, snapshot)?;
    let per_success = question.per_success(&mut runner, snapshot)?;
    let capacity = runner.rows::<Row>(CAPACITY, snapshot)?;
    if format == RowFormat::Json {
        let mut all = json!(spend);
        all["per_success"] = json!(per_success);
        all["capacity"] = json!(capacity);
        return Ok(print_json(&all)?);
    }
    let what_if = spend.what_if.as_ref().map(what_if).unwrap_or_default();
    Ok(print(
        &[spent(&spend), successes(&per_success), forecast(&spend.forecast), what_if, limits(&capacity)].concat(),
    )?)
}

fn shown(number: Option<f64>, show: fn(f64) -> String) -> String {
    number.map_or(ABSENT.into(), show)
}

fn amount(number: f64) -> String {
    if number < 10.0 && number.fract() != 0.0 { format!("{number:.2}") } else { count(number.round() as i64) }
}

/// Its column, its heading, and how it is shown.
type Figure = (&'static str, &'static str, fn(f64) -> String);

fn table(labels: &[&str], figures: &[Figure], rows: &[Row]) -> String {
    let header = Vec::from_iter(labels.iter().copied().chain(figures.iter().map(|(_, heading, _)| *heading)));
    let line = |row: &Row| {
        let label = |name: &&str| if row[*name].is_null() { ABSENT.into() } else { clip(&value_text(&row[*name]), 40) };
        labels
            .iter()
            .map(label)
            .chain(figures.iter().map(|(column, _, show)| shown(row[*column].as_f64(), *show)))
            .collect()
    };
    if rows.is_empty() { String::new() } else { columns(&header, rows.iter().map(line), labels.len()) }
}

fn names(by: &[Dimension]) -> Vec<&'static str> {
    by.iter().map(|label| label.name()).collect()
}

fn spent(SpendReport { since, until, by, total, rows, has_more, .. }: &SpendReport) -> String {
    let figures: [Figure; 5] = [
        ("steps", "steps", amount),
        ("input_tokens", "tokens in", amount),
        ("output_tokens", "tokens out", amount),
        ("cost_usd", "cost", dollars),
        ("unpriced_share", "unpriced", percent),
    ];
    format!(
        "Spend from {since} to {until} (UTC): {}, with {} of the steps that cost something unpriced\n{}{}",
        total.cost_usd.map_or("nothing priced".into(), dollars),
        percent(total.unpriced_share.unwrap_or(0.0)),
        table(&names(by), &figures, rows),
        if *has_more { "  and more; --top shows them\n" } else { "" }
    )
}

fn successes(PerSuccess { by, one_in, total, rows }: &PerSuccess) -> String {
    let figures: [Figure; 4] = [
        ("sessions", "sessions", amount),
        ("priced_sessions", "priced", amount),
        ("successes", "of those, successful", amount),
        ("cost_per_success_usd", "per success", fine_dollars),
    ];
    let sampled = format!(", from one session in {one_in}; --exact reads all");
    format!(
        "\nCost per successful session, over priced sessions: {}{}\n{}",
        shown(total.get("cost_per_success_usd").and_then(Value::as_f64), fine_dollars),
        if *one_in > 1 { &sampled } else { "" },
        table(&names(by), &figures, rows)
    )
}

fn fine_dollars(amount: f64) -> String {
    format!("${amount:.4}")
}

fn range(Estimate { low, middle, high }: Estimate) -> String {
    format!("{}, and eight times in ten from {} to {}", dollars(middle), dollars(low), dollars(high))
}

fn forecast(
    Forecast { month, spent_usd, month_end, straight_line_usd, growth_per_day, history_days, unpriced_share, .. }: &Forecast,
) -> String {
    let so_far = format!("{} so far, {} unpriced", dollars(*spent_usd), percent(unpriced_share.unwrap_or(0.0)));
    let month = month.format("%B %Y");
    match month_end {
        None => format!(
            "\nThere is no forecast for {month}: it needs three whole days of spend after the first.\n  {so_far}\n"
        ),
        Some(end) => format!(
            "\nForecast for {month}: {}\n  {so_far}; {:+.1}% a day, from {}; a straight line gives {}\n",
            range(*end),
            100.0 * growth_per_day.unwrap_or(0.0),
            counted(*history_days as u64, "day"),
            shown(*straight_line_usd, dollars)
        ),
    }
}

fn what_if(WhatIf { since, actual_usd, what_if_usd, repriced_steps, steps_left_as_is, month_end }: &WhatIf) -> String {
    let changed = dollars(*what_if_usd);
    let actual = dollars(*actual_usd);
    let steps = counted(*repriced_steps, "step");
    let mut text = format!(
        "\nWhat if: {changed} in place of {actual} since {since}, for the same tokens, with {steps} repriced\n"
    );
    text.extend(month_end.map(|end| format!("  From now on, the month would end at {}\n", range(end))));
    if *steps_left_as_is > 0 {
        text += &format!(
            "  Left as they are, for lack of a cost, tokens or a price: {}\n",
            counted(*steps_left_as_is, "step")
        );
    }
    text
}

fn limits(capacity: &[Row]) -> String {
    let limited = Vec::from_iter(capacity.iter().filter(|row| !row["declared_limit"].is_null()).cloned());
    let figures: [Figure; 3] =
        [("peak", "peak", amount), ("declared_limit", "limit", amount), ("headroom", "headroom", percent)];
    match limited.is_empty() {
        true => "\nNo limits are declared. With `providers` in prices.yaml, this shows their headroom.\n".into(),
        false => format!(
            "\nThe busiest minute of the last week, against each limit\n{}",
            table(&["provider", "measure", "runs_out_on"], &figures, &limited)
        ),
    }
}
