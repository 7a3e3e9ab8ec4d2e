//! One column of the row group that is being written: its values, and the pages made of them so far.

use std::io::{Cursor, Write};

use arrow_schema::Field;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rrsi_model::dictionary::Dictionary;
use zstd::bulk::Compressor;

use super::packing::{deltas, hybrid, pack, width_of};

/// Text is compressed while it is still in the processor's cache.
const PAGE_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// These three use `integers`.
    Deltas,
    Flags,
    /// Numbers in `dictionary`.
    Labels,
    /// These two use `bytes`.
    Plain,
    Incompressible,
}

pub struct Column {
    pub field: Field,
    pub layout: Layout,
    /// For each row that is in no page yet. The values are those of the present rows.
    pub present: Vec<bool>,
    pub integers: Vec<i64>,
    pub bytes: Vec<u8>,
    pub dictionary: Dictionary,
    pages: Vec<CompressedPage>,
    page_bytes: usize,
}

impl Column {
    pub fn new(field: Field, layout: Layout) -> Self {
        Self {
            field,
            layout,
            present: Default::default(),
            integers: Default::default(),
            bytes: Default::default(),
            dictionary: Default::default(),
            pages: Default::default(),
            page_bytes: Default::default(),
        }
    }

    /// At most about what it adds to the file, apart from its integers.
    pub fn size(&self) -> usize {
        self.page_bytes + self.bytes.len() + self.dictionary.text_bytes()
    }

    pub fn end_page_if_full(&mut self, compressor: &mut Compressor<'_>) -> Result<()> {
        if self.bytes.len() >= PAGE_BYTES { self.end_page(compressor) } else { Ok(()) }
    }

    fn is_compressed(&self) -> bool {
        matches!(self.layout, Layout::Labels | Layout::Plain)
    }

    fn encoding(&self) -> Encoding {
        match self.layout {
            Layout::Deltas => Encoding::DELTA_BINARY_PACKED,
            Layout::Labels if self.dictionary.labels().len() > 0 => Encoding::RLE_DICTIONARY,
            _ => Encoding::PLAIN,
        }
    }

    /// Moves `bytes` to the end of `content`.
    fn compress(&mut self, mut content: Vec<u8>, compressor: &mut Compressor<'_>) -> Result<Vec<u8>> {
        if self.is_compressed() {
            content.reserve(zstd::zstd_safe::compress_bound(self.bytes.len()));
            let start = content.len() as u64;
            let mut end = Cursor::new(&mut content);
            end.set_position(start);
            compressor.compress_to_buffer(&self.bytes, &mut end)?;
        } else {
            content.extend_from_slice(&self.bytes);
        }
        self.bytes.clear();
        Ok(content)
    }

    fn end_page(&mut self, compressor: &mut Compressor<'_>) -> Result<()> {
        let Self { present, integers, bytes, .. } = self;
        match self.layout {
            Layout::Deltas => deltas(integers, bytes),
            Layout::Flags => pack(integers.iter().map(|flag| *flag as u64), 1, integers.len(), bytes),
            Layout::Labels if !integers.is_empty() => {
                let width = width_of(self.dictionary.labels().len() as u64);
                bytes.push(width as u8);
                hybrid(integers, |number| number as u64 - 1, width, bytes);
            }
            _ => {}
        }
        let rows = present.len() as u32;
        let mut levels = Vec::new();
        hybrid(present, u64::from, 1, &mut levels);
        let nulls = rows - present.iter().map(|is_present| u32::from(*is_present)).sum::<u32>();
        let level_bytes = levels.len() as u32;
        let plain_bytes = levels.len() + bytes.len();
        present.clear();
        integers.clear();
        let page = Page::DataPageV2 {
            buf: self.compress(levels, compressor)?.into(),
            num_values: rows,
            encoding: self.encoding(),
            num_nulls: nulls,
            num_rows: rows,
            def_levels_byte_len: level_bytes,
            rep_levels_byte_len: 0,
            is_compressed: self.is_compressed(),
            statistics: None,
        };
        self.page_bytes += page.buffer().len();
        self.pages.push(CompressedPage::new(page, plain_bytes));
        Ok(())
    }

    fn dictionary_page(&mut self, compressor: &mut Compressor<'_>) -> Result<CompressedPage> {
        self.dictionary.labels().for_each(|label| push_text(&mut self.bytes, label));
        let plain_bytes = self.bytes.len();
        let num_values = self.dictionary.labels().len() as u32;
        let buf = self.compress(Vec::new(), compressor)?.into();
        let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        Ok(CompressedPage::new(page, plain_bytes))
    }

    /// Of a column of integers, before it is written.
    pub fn statistics(&self) -> Statistics {
        let least = self.integers.iter().min().copied();
        let most = self.integers.iter().max().copied();
        Statistics::int64(least, most, None, Some((self.present.len() - self.integers.len()) as u64), false)
    }

    /// Leaves the column empty, for the next row group.
    pub fn write(
        &mut self,
        described: ColumnDescPtr,
        statistics: Option<Statistics>,
        compressor: &mut Compressor<'_>,
        file: &mut TrackedWrite<impl Write + Send>,
    ) -> Result<ColumnChunkMetaData> {
        if !self.present.is_empty() {
            self.end_page(compressor)?;
        }
        let start = file.bytes_written() as i64;
        let encoding = self.encoding();
        let dictionary =
            (encoding == Encoding::RLE_DICTIONARY).then(|| self.dictionary_page(compressor)).transpose()?;
        let mut writer = SerializedPageWriter::new(file);
        let dictionary = dictionary.map(|page| writer.write_page(page)).transpose()?;
        let pages = self.pages.drain(..).map(|page| writer.write_page(page)).collect::<Result<Vec<_>>>()?;
        self.dictionary = Default::default();
        self.page_bytes = Default::default();

        let all = || dictionary.iter().chain(&pages);
        let codec =
            if self.is_compressed() { Compression::ZSTD(Default::default()) } else { Compression::UNCOMPRESSED };
        let chunk = ColumnChunkMetaData::builder(described)
            .set_compression(codec)
            .set_encodings(vec![Encoding::RLE, Encoding::PLAIN, encoding])
            .set_num_values(pages.iter().map(|page| i64::from(page.num_values)).sum())
            .set_total_compressed_size(all().map(|page| page.compressed_size as i64).sum())
            .set_total_uncompressed_size(all().map(|page| page.uncompressed_size as i64).sum())
            .set_dictionary_page_offset(dictionary.as_ref().map(|_| start))
            .set_data_page_offset(pages.first().map_or(start, |page| page.offset as i64));
        statistics.into_iter().fold(chunk, |chunk, statistics| chunk.set_statistics(statistics)).build()
    }
}

#[inline(always)]
pub fn push_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend_from_slice(&(text.len() as u32).to_le_bytes());
    bytes.extend_from_slice(text.as_bytes());
}
