//! Rows to Arrow columns and back.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array,
    Int64Array, PrimitiveArray, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use rrsi_model::money::Nanos;
use rrsi_model::time::{DAY, Time};

use crate::{Result, StoreError};

pub const TIME_ZONE: &str = "+00:00";
/// Sums of nano-dollars pass 64 bits at nine billion dollars.
pub const NANOS: DataType = DataType::Decimal128(38, 0);
const DAY_MICROS: i64 = DAY.as_micros() as i64;

pub struct Columns<'r, R> {
    rows: &'r [R],
    columns: Vec<(String, ArrayRef, bool)>,
}

impl<'r, R> Columns<'r, R> {
    pub fn of(rows: &'r [R]) -> Self {
        Self { rows, columns: Vec::new() }
    }

    pub fn text<T: Into<Option<&'r str>>>(self, name: &str, value: impl Fn(&'r R) -> T) -> Self {
        let values = || self.rows.iter().map(|row| value(row).into());
        let mut builder = StringBuilder::with_capacity(self.rows.len(), values().flatten().map(str::len).sum());
        builder.extend(values());
        self.with(name, builder.finish())
    }

    pub fn texts<T: IntoIterator<Item = &'r String>>(self, name: &str, values: impl Fn(&'r R) -> T) -> Self {
        let mut builder = ListBuilder::new(StringBuilder::new());
        self.rows.iter().for_each(|row| builder.append_value(values(row).into_iter().map(Some)));
        self.with(name, builder.finish())
    }

    pub fn integer<T: Into<Option<i64>>>(self, name: &str, value: impl Fn(&R) -> T) -> Self {
        let array: Int64Array = self.primitive(|row| value(row).into());
        self.with(name, array)
    }

    pub fn number<T: Into<Option<f64>>>(self, name: &str, value: impl Fn(&R) -> T) -> Self {
        let array: Float64Array = self.primitive(|row| value(row).into());
        self.with(name, array)
    }

    pub fn flag<T: Into<Option<bool>>>(self, name: &str, value: impl Fn(&R) -> T) -> Self {
        let array: BooleanArray = self.rows.iter().map(|row| value(row).into()).collect();
        self.with(name, array)
    }

    pub fn time<T: Into<Option<Time>>>(self, name: &str, value: impl Fn(&R) -> T) -> Self {
        let array: TimestampMicrosecondArray = self.primitive(|row| Some(value(row).into()?.0));
        self.with(name, array.with_timezone(TIME_ZONE))
    }

    pub fn day<T: Into<Option<Time>>>(self, name: &str, value: impl Fn(&R) -> T) -> Self {
        let day = |time: Time| time.0.div_euclid(DAY_MICROS) as i32;
        let array: Date32Array = self.primitive(|row| value(row).into().map(day));
        self.with(name, array)
    }

    fn primitive<T: ArrowPrimitiveType>(&self, value: impl Fn(&R) -> Option<T::Native>) -> PrimitiveArray<T> {
        let values: Vec<_> = self.rows.iter().map(|row| value(row).unwrap_or_default()).collect();
        PrimitiveArray::new(values.into(), nulls(self.rows.len(), |row| value(&self.rows[row]).is_some()))
    }

    fn with(mut self, name: &str, array: impl Array + 'static) -> Self {
        self.columns.push((name.to_owned(), Arc::new(array), true));
        self
    }

    pub fn finish(self) -> RecordBatch {
        RecordBatch::try_from_iter_with_nullable(self.columns).expect("every column has one value per row")
    }
}

/// `None` if every row is present.
fn nulls(rows: usize, is_present: impl FnMut(usize) -> bool) -> Option<NullBuffer> {
    Some(NullBuffer::new(BooleanBuffer::collect_bool(rows, is_present))).filter(|nulls| nulls.null_count() > 0)
}

pub fn column<'b, A: Array + 'static>(batch: &'b RecordBatch, name: &'static str) -> Result<&'b A> {
    batch.column_by_name(name).and_then(|array| array.as_any().downcast_ref()).ok_or(StoreError::Column(name))
}

/// A column of text by row number, for a table that is too large to look each name up for each row.
pub fn texts<'b>(batch: &'b RecordBatch, name: &'static str) -> Result<impl Fn(usize) -> Option<&'b str> + use<'b>> {
    let texts: &StringArray = column(batch, name)?;
    Ok(move |row| texts.is_valid(row).then(|| texts.value(row)))
}

/// Likewise for numbers and times.
pub fn values<'b, T: ArrowPrimitiveType>(
    batch: &'b RecordBatch,
    name: &'static str,
) -> Result<impl Fn(usize) -> Option<T::Native> + use<'b, T>> {
    let values: &PrimitiveArray<T> = column(batch, name)?;
    Ok(move |row| values.is_valid(row).then(|| values.value(row)))
}

/// Likewise for a flag, which is stored as null where it is false.
pub fn flags<'b>(batch: &'b RecordBatch, name: &'static str) -> Result<impl Fn(usize) -> bool + use<'b>> {
    let flags: &BooleanArray = column(batch, name)?;
    Ok(move |row| flags.is_valid(row) && flags.value(row))
}

/// One row of a batch, read by column name. For small tables; large ones are read by column.
#[derive(Clone, Copy)]
pub struct Cells<'b> {
    batch: &'b RecordBatch,
    row: usize,
}

macro_rules! cell_reader {
    ($optional:ident, $required:ident, $array:ty, $value:ty, $convert:expr) => {
        pub fn $optional(self, name: &'static str) -> Result<Option<$value>> {
            let array: &'b $array = column(self.batch, name)?;
            Ok(array.is_valid(self.row).then(|| array.value(self.row)).map($convert))
        }

        pub fn $required(self, name: &'static str) -> Result<$value> {
            self.$optional(name)?.ok_or(StoreError::Column(name))
        }
    };
}

impl<'b> Cells<'b> {
    pub fn rows(batch: &'b RecordBatch) -> impl Iterator<Item = Self> {
        (0..batch.num_rows()).map(move |row| Self { batch, row })
    }

    cell_reader!(optional_text, text, StringArray, &'b str, |text| text);
    cell_reader!(optional_integer, integer, Int64Array, i64, |integer| integer);
    cell_reader!(optional_number, number, Float64Array, f64, |number| number);
    cell_reader!(optional_flag, flag, BooleanArray, bool, |flag| flag);
    cell_reader!(optional_bytes, bytes, BinaryArray, &'b [u8], |bytes| bytes);
    cell_reader!(optional_time, time, TimestampMicrosecondArray, Time, Time);
    cell_reader!(optional_day, day, Date32Array, Time, |day| Time(i64::from(day) * DAY_MICROS));
    cell_reader!(optional_nanos, nanos, Decimal128Array, Nanos, Nanos);
}
