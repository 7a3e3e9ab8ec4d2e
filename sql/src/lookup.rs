//! The user's `tables/NAME.csv` and `tables/NAME.parquet`.

use std::collections::HashMap;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchReader};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rrsi_config::lookup::{Column, Lookup, LookupFile, MAX_CELLS, column_name, is_label};
use rrsi_store::columns::{Columns, TIME_ZONE};
use rrsi_support::log::catch_panic;

use crate::fault::describe;

/// What a Parquet file may unpack to.
const MAX_UNPACKED_BYTES: usize = 512 << 20;

/// Those of one config. Each is read once, when it is first needed.
#[derive(Default)]
pub struct Lookups(Mutex<HashMap<String, RecordBatch>>);

impl Lookups {
    pub fn get(&self, name: &str, file: &LookupFile) -> Result<RecordBatch> {
        let mut known = self.0.lock();
        if !known.contains_key(name) {
            known.insert(name.to_owned(), read(name, file)?);
        }
        Ok(known[name].clone())
    }
}

/// The config has checked a CSV file itself.
pub fn check_lookup(name: &str, file: &LookupFile) -> std::result::Result<(), String> {
    match file {
        LookupFile::Csv(_) => Ok(()),
        LookupFile::Parquet { .. } => read(name, file).map(drop).map_err(|error| describe(&error).problem),
    }
}

pub fn read(name: &str, file: &LookupFile) -> Result<RecordBatch> {
    let rows = match file {
        LookupFile::Csv(csv) => read_csv(csv),
        LookupFile::Parquet { base64 } => {
            catch_panic(|| read_parquet(base64)).unwrap_or_else(|panic| plan_err!("{panic}"))
        }
    };
    rows.map_err(|error| plan_datafusion_err!("{}: {}", file.path(name), describe(&error)))
}

fn read_csv(csv: &str) -> Result<RecordBatch> {
    let Lookup(columns) = Lookup::parse(csv).map_err(|problem| plan_datafusion_err!("{problem}"))?;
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

fn read_parquet(base64: &str) -> Result<RecordBatch> {
    let bytes = LookupFile::parquet_as_bytes(base64).map_err(|problem| plan_datafusion_err!("{problem}"))?;
    let builder = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes))?;
    let rows = builder.metadata().file_metadata().num_rows() as usize;
    if rows.saturating_mul(builder.parquet_schema().num_columns()) > MAX_CELLS {
        return plan_err!("it has more cells than the limit of {MAX_CELLS}");
    }
    let reader = builder.build()?;
    let schema = reader.schema();
    let mut batches = Vec::new();
    let mut unpacked = 0;
    for batch in reader {
        unpacked += batches.push_mut(batch?).get_array_memory_size();
        if unpacked > MAX_UNPACKED_BYTES {
            return plan_err!("it unpacks to more than the limit of {} MiB", MAX_UNPACKED_BYTES >> 20);
        }
    }
    let whole = concat_batches(&schema, &batches)?;
    let columns = schema.fields().iter().zip(whole.columns()).map(as_from_csv).collect::<Result<Vec<_>>>()?;
    if let Some(((name, ..), _)) =
        columns.iter().zip(0..).find(|((name, ..), at)| columns[..*at].iter().any(|earlier| earlier.0 == *name))
    {
        return plan_err!("two columns are named `{name}`");
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// With the name and the type that the same column would have in a CSV file.
fn as_from_csv((field, values): (&FieldRef, &ArrayRef)) -> Result<(String, ArrayRef, bool)> {
    let name = column_name(field.name());
    let stored = if let DataType::Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
    let values = match stored {
        // A data frame keeps whole numbers as floats once one is missing, and 1001.0 is no tenant.
        DataType::Float32 | DataType::Float64 if is_label(&name) => {
            return plan_err!("`{name}` holds floats, which cannot be matched with names; save it as text or integers");
        }
        _ if is_label(&name) => cast(values, &DataType::Utf8)?,
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => cast(values, &DataType::Utf8)?,
        DataType::Timestamp(..) => cast(values, &DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into())))?,
        DataType::Float16 | DataType::Float32 => cast(values, &DataType::Float64)?,
        kind if kind.is_integer() && *kind != DataType::UInt64 => cast(values, &DataType::Int64)?,
        kind => cast(values, kind)?,
    };
    Ok((name, values, true))
}
