//! Rows as an Arrow batch in place of Parquet pages. The user's live views so see just what history will hold.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, TimestampMicrosecondArray,
};
use arrow_schema::{DataType, Schema};

use super::Rows;
use super::column::{Column, Layout};
use crate::columns::TIME_ZONE;
use crate::{Result, StoreError};

impl Rows {
    /// These columns of what `encode` appends. None may hold raw bytes.
    pub fn as_arrow(columns: &Arc<[String]>, encode: impl FnOnce(&mut Self)) -> Result<RecordBatch> {
        let mut rows = Self { only: Some(Arc::clone(columns)), ..Self::default() };
        encode(&mut rows);
        rows.columns.retain(|column| columns.contains(column.field.name()));
        let schema = Schema::new(Vec::from_iter(rows.columns.iter().map(|column| column.field.clone())));
        let arrays = rows.columns.iter().map(array_of).collect::<Option<_>>();
        let options = RecordBatchOptions::new().with_row_count(Some(rows.count));
        let batch = arrays.and_then(|arrays| RecordBatch::try_new_with_options(schema.into(), arrays, &options).ok());
        batch.ok_or(StoreError::Column("of a live view"))
    }
}

/// A value for each present row, and `None` for each other.
fn spread<T>(present: &[bool], mut values: impl Iterator<Item = T>) -> impl Iterator<Item = Option<T>> {
    present.iter().map(move |is_present| is_present.then(|| values.next()).flatten())
}

fn array_of(Column { field, layout, present, integers, bytes, dictionary, .. }: &Column) -> Option<ArrayRef> {
    let integers = || spread(present, integers.iter().copied());
    Some(match field.data_type() {
        DataType::Int64 => Arc::new(Int64Array::from_iter(integers())),
        DataType::Timestamp(..) => Arc::new(TimestampMicrosecondArray::from_iter(integers()).with_timezone(TIME_ZONE)),
        DataType::Boolean => Arc::new(BooleanArray::from_iter(integers().map(|flag| Some(flag? != 0)))),
        DataType::Float64 => {
            let numbers = bytes.as_chunks().0.iter().map(|number| f64::from_le_bytes(*number));
            Arc::new(Float64Array::from_iter(spread(present, numbers)))
        }
        DataType::Utf8 => {
            let mut texts = StringBuilder::with_capacity(present.len(), bytes.len());
            match layout {
                Layout::Labels => texts.extend(integers().map(|number| dictionary.label(number? as u32))),
                _ => texts.extend(spread(present, texts_in(bytes))),
            }
            Arc::new(texts.finish())
        }
        _ => return None,
    })
}

/// Each follows its length.
fn texts_in(mut bytes: &[u8]) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let text;
        (text, bytes) = rest.split_at(u32::from_le_bytes(*length) as usize);
        simdutf8::basic::from_utf8(text).ok()
    })
}
