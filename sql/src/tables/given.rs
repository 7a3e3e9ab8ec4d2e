//! The rows of a test case, in place of a table's own.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use rrsi_config::lookup::LookupFile;
use rrsi_model::text::value_text;
use serde_json::{Map, Value};

use crate::lookup;

type Row = Map<String, Value>;

/// `real` is the schema of the table of that name, if there is one. A column that a row leaves out is NULL.
pub fn read(name: &str, rows: &[Row], real: Option<SchemaRef>, is_lookup: bool) -> Result<RecordBatch> {
    let mut columns = Vec::from_iter(real.iter().flat_map(|real| real.fields()).map(|field| field.name().as_str()));
    for column in rows.iter().flat_map(Map::keys) {
        match columns.contains(&column.as_str()) {
            false if real.is_some() => {
                return plan_err!("`{name}` has no column `{column}`; it has {}", columns.join(", "));
            }
            false => columns.push(column),
            true => {}
        }
    }
    match &real {
        Some(real) if !is_lookup || rows.is_empty() => {
            typed(rows, real).map_err(|error| plan_datafusion_err!("the rows of `{name}` do not fit it: {error}"))
        }
        _ => lookup::read(name, &LookupFile::Csv(as_csv(&columns, rows).into())),
    }
}

fn typed(rows: &[Row], schema: &Schema) -> Result<RecordBatch> {
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let reader = ReaderBuilder::new(Arc::clone(&schema)).with_coerce_primitive(true).with_batch_size(rows.len().max(1));
    let mut decoder = reader.build_decoder()?;
    // JSON text is easier to write as what it stands for.
    let as_stored = |(column, value): (&String, &Value)| {
        let is_text = schema.field_with_name(column).is_ok_and(|field| *field.data_type() == DataType::Utf8);
        (
            column.clone(),
            if is_text && (value.is_object() || value.is_array()) { value.to_string().into() } else { value.clone() },
        )
    };
    decoder.serialize(&Vec::from_iter(rows.iter().map(|row| Row::from_iter(row.iter().map(as_stored)))))?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}

/// So that a lookup table's columns get the types that they would from a file.
fn as_csv(columns: &[&str], rows: &[Row]) -> String {
    let line = |cells: Vec<String>| {
        Vec::from_iter(cells.iter().map(|cell| format!("\"{}\"", cell.replace('"', "\"\"")))).join(",") + "\n"
    };
    let cell = |row: &Row, column: &str| row.get(column).filter(|value| !value.is_null()).map(value_text);
    let cells = |row| columns.iter().map(|column| cell(row, column).unwrap_or_default()).collect();
    line(columns.iter().map(|name| (*name).to_owned()).collect()) + &String::from_iter(rows.iter().map(cells).map(line))
}
