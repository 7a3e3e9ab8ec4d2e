//! A query's result as a file, batch by batch, so that it can be of any size.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::json::WriterBuilder;
use datafusion::arrow::json::writer::LineDelimited;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use futures::TryStreamExt;
use rrsi_model::named_enum;

use crate::answer::for_others;
use crate::spreadsheet::{Cell, push_line};

/// One is held in memory.
const ROW_GROUP_BYTES: usize = 32 << 20;

named_enum! {
    pub enum FileType {
        Parquet = "parquet",
        Csv = "csv",
        JsonLines = "jsonl",
    }
}

/// Returns how many rows there were. The file must exist.
pub async fn write(batches: SendableRecordBatchStream, path: &Path, file_type: FileType) -> Result<usize> {
    let schema = for_others(&RecordBatch::new_empty(batches.schema()))?.schema();
    let mut file = BufWriter::new(File::options().write(true).open(path)?);
    let mut rows = 0;
    let mut batches = batches.inspect_ok(|batch| rows += batch.num_rows());
    let mut next = async || batches.try_next().await?.as_ref().map(for_others).transpose();
    match file_type {
        FileType::Parquet => {
            let properties = WriterProperties::builder()
                .set_compression(Compression::ZSTD(ZstdLevel::default()))
                .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
            let mut writer = ArrowWriter::try_new(&mut file, schema, Some(properties.build()))?;
            while let Some(batch) = next().await? {
                writer.write(&batch)?;
            }
            writer.close()?;
        }
        FileType::JsonLines => {
            let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(&mut file);
            while let Some(batch) = next().await? {
                writer.write(&batch)?;
            }
        }
        FileType::Csv => {
            let mut header = String::new();
            push_line(&mut header, schema.fields().iter().map(|field| Cell::Text(field.name())));
            file.write_all(header.as_bytes())?;
            while let Some(batch) = next().await? {
                file.write_all(csv(&batch)?.as_bytes())?;
            }
        }
    }
    file.flush()?;
    Ok(rows)
}

fn csv(batch: &RecordBatch) -> Result<String> {
    let options = FormatOptions::new();
    let columns = batch.columns();
    let formatters =
        columns.iter().map(|column| ArrayFormatter::try_new(column, &options)).collect::<Result<Vec<_>, _>>()?;
    let nulls = Vec::from_iter(columns.iter().map(|column| column.logical_nulls()));
    let mut csv = String::new();
    let mut texts = vec![String::new(); columns.len()];
    for row in 0..batch.num_rows() {
        for (text, formatter) in texts.iter_mut().zip(&formatters) {
            text.clear();
            formatter.value(row).write(text)?;
        }
        let cell = |at: usize| match &texts[at] {
            _ if nulls[at].as_ref().is_some_and(|nulls| nulls.is_null(row)) => Cell::Null,
            number if columns[at].data_type().is_numeric() => Cell::Number(number),
            text => Cell::Text(text),
        };
        push_line(&mut csv, (0..columns.len()).map(cell));
    }
    Ok(csv)
}
