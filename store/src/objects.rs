//! Parquet files in an object store, for callers that are not async.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::files::FileEntry;
use crate::folder::Folder;
use crate::{Result, StoreError};

const BATCH_ROWS: usize = 8192;

pub struct Objects {
    store: Arc<dyn ObjectStore>,
    runtime: Runtime,
}

/// A file on its way to durable storage.
pub struct Upload {
    path: String,
    task: JoinHandle<object_store::Result<object_store::PutResult>>,
}

impl Objects {
    pub fn open(folder: &Folder) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build();
        Ok(Self { store: folder.objects()?, runtime: runtime.map_err(|cause| folder.error(cause))? })
    }

    pub fn start_upload(&self, path: &str, content: PutPayload) -> Upload {
        let (store, location) = (Arc::clone(&self.store), Path::from(path));
        Upload { path: path.to_owned(), task: self.runtime.spawn(async move { store.put(&location, content).await }) }
    }

    pub fn finish_upload(&self, Upload { path, task }: Upload) -> Result<()> {
        let put = self.runtime.block_on(task).map_err(|cause| StoreError::in_file(&path, cause))?;
        put.map(drop).map_err(|cause| StoreError::in_file(&path, cause))
    }

    /// One that is already gone is no error: a crash may have come before it was struck off.
    pub fn delete(&self, path: &str) -> Result<()> {
        match self.runtime.block_on(self.store.delete(&path.into())) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(StoreError::in_file(path, cause)),
        }
    }

    /// Reads these columns, or all if `None`.
    pub fn read(
        &self,
        file: &FileEntry,
        columns: Option<&[&str]>,
        mut visit: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let reader =
            Reader { store: Arc::clone(&self.store), path: file.path.as_str().into(), bytes: file.bytes as u64 };
        let read = self.runtime.block_on(async {
            let builder = ParquetRecordBatchStreamBuilder::new(reader).await?;
            let mask = columns.map(|names| ProjectionMask::columns(builder.parquet_schema(), names.iter().copied()));
            let builder = builder.with_projection(mask.unwrap_or(ProjectionMask::all())).with_batch_size(BATCH_ROWS);
            let mut batches = builder.build()?;
            while let Some(batch) = batches.try_next().await? {
                visit(&batch)?;
            }
            Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
        });
        read.map_err(|cause| StoreError::in_file(&file.path, cause))
    }
}

struct Reader {
    store: Arc<dyn ObjectStore>,
    path: Path,
    bytes: u64,
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.store.get_range(&self.path, range).map_err(|cause| ParquetError::External(cause.into())).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let bytes = self.bytes;
        ParquetMetaDataReader::new().load_and_finish(self, bytes).map_ok(Arc::new).boxed()
    }
}
