//! The user's `tables/NAME.csv`.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, plan_datafusion_err};
use rrsi_config::lookup::{Column, Lookup};
use rrsi_store::columns::Columns;

pub fn read(name: &str, csv: &str) -> Result<RecordBatch> {
    let Lookup(columns) = Lookup::parse(csv).map_err(|problem| plan_datafusion_err!("tables/{name}.csv: {problem}"))?;
    let array = |(name, column): &(String, Column)| {
        let alone = match column {
            Column::Integers(cells) => Columns::of(cells).integer(name, |cell| *cell).finish(),
            Column::Numbers(cells) => Columns::of(cells).number(name, |cell| *cell).finish(),
            Column::Flags(cells) => Columns::of(cells).flag(name, |cell| *cell).finish(),
            Column::Days(cells) => Columns::of(cells).day(name, |cell| *cell).finish(),
            Column::Times(cells) => Columns::of(cells).time(name, |cell| *cell).finish(),
            Column::Texts(cells) => Columns::of(cells).text(name, Option::as_deref).finish(),
        };
        (name.clone(), alone.column(0).clone(), true)
    };
    Ok(RecordBatch::try_from_iter_with_nullable(columns.iter().map(array))?)
}
