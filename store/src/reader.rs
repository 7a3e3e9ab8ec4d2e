//! Reads parts of one history file, and checks each against the catalog's hashes.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use object_store::ObjectStore;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::checksums::Checksums;
use crate::files::FileEntry;
use crate::{Result, StoreError};

pub struct Reader {
    store: Arc<dyn ObjectStore>,
    path: String,
    bytes: u64,
    checksums: Checksums,
    /// The blocks of the last read, by where they start. The footer of a small file brings all of it.
    held: Vec<(u64, Bytes)>,
}

impl Reader {
    pub(crate) fn new(store: Arc<dyn ObjectStore>, file: &FileEntry) -> Self {
        let path = file.path.clone();
        let checksums = file.checksums.clone();
        Self { store, path, bytes: file.bytes as u64, checksums, held: Vec::new() }
    }

    pub(crate) async fn whole(mut self) -> Result<Bytes> {
        self.read_one(0..self.bytes).await
    }

    async fn read_one(&mut self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read(&[range]).await?.remove(0))
    }

    async fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Some(parts) = self.held_parts(ranges) {
            return Ok(parts);
        }
        let mut spans = Vec::from_iter(ranges.iter().map(|range| Checksums::widen(range, self.bytes)));
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        let fetched = match self.store.get_ranges(&self.path.as_str().into(), &spans).await {
            Ok(fetched) => fetched,
            Err(cause) => return Err(self.explain(cause).await),
        };
        for (span, blocks) in spans.iter().zip(&fetched) {
            if blocks.len() as u64 != span.end - span.start {
                return Err(self.cut_short());
            } else if let Some(at) = self.checksums.first_damage(span.start, blocks) {
                return Err(self.damage(format!("is damaged: the block at byte {at} is not what was written")));
            }
        }
        self.held = spans.iter().map(|span| span.start).zip(fetched).collect();
        self.held_parts(ranges).ok_or_else(|| self.cut_short())
    }

    fn held_parts(&self, ranges: &[Range<u64>]) -> Option<Vec<Bytes>> {
        let part = |range: &Range<u64>| {
            let holds =
                |(start, blocks): &&(u64, Bytes)| *start <= range.start && range.end <= start + blocks.len() as u64;
            let (start, blocks) = self.held.iter().find(holds)?;
            Some(blocks.slice((range.start - start) as usize..(range.end - start) as usize))
        };
        ranges.iter().map(part).collect()
    }

    /// Tells a file that is lost from storage that does not answer.
    async fn explain(&self, cause: object_store::Error) -> StoreError {
        use object_store::ObjectStoreExt as _;
        if matches!(cause, object_store::Error::NotFound { .. }) {
            return self.damage("is missing".into());
        }
        match self.store.head(&self.path.as_str().into()).await {
            Ok(found) if found.size < self.bytes => self.cut_short(),
            _ => StoreError::in_file(&self.path, cause),
        }
    }

    fn cut_short(&self) -> StoreError {
        self.damage(format!("is damaged: it is shorter than its {} bytes", self.bytes))
    }

    fn damage(&self, problem: String) -> StoreError {
        StoreError::Damaged { path: self.path.clone(), problem }
    }
}

fn external(error: StoreError) -> ParquetError {
    ParquetError::External(error.into())
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.read_one(range).map_err(external).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        async move { self.read(&ranges).await.map_err(external) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let bytes = self.bytes;
        ParquetMetaDataReader::new().load_and_finish(self, bytes).map_ok(Arc::new).boxed()
    }
}
