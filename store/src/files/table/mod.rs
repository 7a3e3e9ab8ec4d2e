//! Rows straight into Parquet pages.
//!
//! Arrow's writer would copy each text three more times and hash each label again, and offers no
//! codec as quick as [`Effort::Least`]. The library still writes the page headers and the footer,
//! and a property test holds the pages to its reader.

mod appender;
mod arrow;
mod column;
mod packing;

use std::io::{self, Write};
use std::sync::Arc;

use arrow_schema::Schema;
use object_store::{PutPayload, PutPayloadMut};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema};
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use parquet::file::writer::TrackedWrite;
use parquet::schema::types::SchemaDescPtr;
use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, ParamSwitch};

use self::column::Column;

pub use self::appender::Appender;

pub const ROW_GROUP_BYTES: usize = 8 << 20;
const ROW_GROUP_ROWS: usize = 64 << 10;
const BLOCK_BYTES: usize = 1 << 20;
const MAGIC: &[u8] = b"PAR1";
const FORMAT_VERSION: i32 = 2;
const QUICKEST_LEVEL: i32 = -50;

#[derive(Clone, Copy)]
pub enum Effort {
    /// zstd looks only for long repeats, and Huffman-codes the rest.
    Least,
    Usual,
}

/// A file's bytes, as the object store takes them.
pub(crate) struct Blocks(PutPayloadMut);

impl Blocks {
    pub fn new() -> Self {
        Self(PutPayloadMut::new().with_block_size(BLOCK_BYTES))
    }

    pub fn freeze(self) -> PutPayload {
        self.0.freeze()
    }
}

impl Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The rows that are in no row group yet.
#[derive(Default)]
pub struct Rows {
    columns: Vec<Column>,
    count: usize,
    /// The other columns stay empty.
    only: Option<Arc<[String]>>,
}

impl Rows {
    pub fn append<'r, R>(&mut self, rows: &'r [R]) -> Appender<'_, 'r, R> {
        self.count += rows.len();
        Appender { columns: &mut self.columns, rows, next: 0, only: self.only.as_deref() }
    }

    pub fn schema(&self) -> Schema {
        Schema::new(Vec::from_iter(self.columns.iter().map(|column| column.field.clone())))
    }

    fn size(&self) -> usize {
        self.columns.iter().map(Column::size).sum()
    }
}

pub struct Table {
    rows: Rows,
    /// Labels are mixed in every row group, so only this column has statistics.
    time_column: &'static str,
    compressor: Compressor<'static>,
    file: TrackedWrite<Blocks>,
    row_groups: Vec<RowGroupMetaData>,
}

impl Table {
    pub fn new(time_column: &'static str, effort: Effort) -> Result<Self> {
        let mut compressor = Compressor::new(1)?;
        if let Effort::Least = effort {
            compressor.set_compression_level(QUICKEST_LEVEL)?;
            compressor.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
            compressor.set_parameter(CParameter::MinMatch(7))?;
        }
        let mut file = TrackedWrite::new(Blocks::new());
        file.write_all(MAGIC)?;
        Ok(Self { rows: Rows::default(), time_column, compressor, file, row_groups: Vec::new() })
    }

    /// Every call must name the same columns in the same order.
    pub fn write(&mut self, append: impl FnOnce(&mut Rows)) -> Result<()> {
        append(&mut self.rows);
        self.rows.columns.iter_mut().try_for_each(|column| column.end_page_if_full(&mut self.compressor))?;
        if self.rows.count >= ROW_GROUP_ROWS || self.rows.size() >= ROW_GROUP_BYTES {
            self.end_row_group()?;
        }
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.file.bytes_written() + self.rows.size()
    }

    fn described(&self) -> Result<SchemaDescPtr> {
        Ok(Arc::new(ArrowSchemaConverter::new().convert(&self.rows.schema())?))
    }

    fn end_row_group(&mut self) -> Result<()> {
        let described = self.described()?;
        let start = self.file.bytes_written() as i64;
        let mut chunks = Vec::new();
        for (column, described) in self.rows.columns.iter_mut().zip(described.columns()) {
            let statistics = (column.field.name() == self.time_column).then(|| column.statistics());
            chunks.push(column.write(Arc::clone(described), statistics, &mut self.compressor, &mut self.file)?);
        }
        let group = RowGroupMetaData::builder(described)
            .set_num_rows(std::mem::take(&mut self.rows.count) as i64)
            .set_total_byte_size(chunks.iter().map(|chunk| chunk.uncompressed_size()).sum())
            .set_file_offset(start)
            .set_column_metadata(chunks);
        self.row_groups.push(group.build()?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<(ParquetMetaData, PutPayload)> {
        if self.rows.count > 0 {
            self.end_row_group()?;
        }
        let rows = self.row_groups.iter().map(RowGroupMetaData::num_rows).sum();
        let schema = KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&self.rows.schema()));
        let writer = concat!("rrsi version ", env!("CARGO_PKG_VERSION")).to_owned();
        let file = FileMetaData::new(FORMAT_VERSION, rows, Some(writer), Some(vec![schema]), self.described()?, None);
        let footer = ParquetMetaData::new(file, self.row_groups);
        ParquetMetaDataWriter::new(&mut self.file, &footer).finish()?;
        Ok((footer, self.file.into_inner()?.freeze()))
    }
}

#[cfg(test)]
mod tests;
