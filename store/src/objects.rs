//! Parquet files in an object store, for callers that are not async.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use rrsi_model::time::Time;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::catalog::Catalog;
use crate::files::{FileEntry, FileKind};
use crate::location::{LOCAL, Location, location_of};
use crate::{Result, StoreError};

const BATCH_ROWS: usize = 8192;
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

pub struct Objects {
    /// By the name of the location.
    stores: BTreeMap<String, Arc<dyn ObjectStore>>,
    location_of_new_files: String,
    runtime: Runtime,
}

/// A file on its way to durable storage.
pub struct Upload {
    path: String,
    task: JoinHandle<object_store::Result<object_store::PutResult>>,
}

impl Objects {
    /// Reaches these files, those that wait to be deleted, and the place for new ones.
    pub fn of<'f>(
        catalog: &Catalog,
        files: impl Iterator<Item = &'f FileEntry>,
        shared: Option<&Location>,
    ) -> Result<Self> {
        let (for_new, replaced) =
            (shared.map_or(LOCAL, |shared| &shared.name), catalog.replaced_before(Time(i64::MAX))?);
        let mut names = BTreeSet::from_iter(files.map(|file| location_of(&file.path)));
        names.extend(replaced.iter().map(|path| location_of(path)).chain([for_new]));
        let stores = names.into_iter().map(|name| Ok((name.to_owned(), catalog.store(name)?)));
        Self::new(stores.collect::<Result<_>>()?, for_new).map_err(|cause| catalog.folder().error(cause))
    }

    pub fn shared(location: &Location) -> Result<Self> {
        Self::new([(location.name.clone(), location.store()?)].into(), &location.name)
            .map_err(|cause| location.error(cause))
    }

    fn new(stores: BTreeMap<String, Arc<dyn ObjectStore>>, for_new: &str) -> std::io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).on_thread_start(give_way).enable_all().build()?;
        Ok(Self { stores, location_of_new_files: for_new.into(), runtime })
    }

    pub fn location_of_new_files(&self) -> &str {
        &self.location_of_new_files
    }

    /// Random, so that a new attempt at a commit never touches the files of a failed one.
    pub fn new_path(&self, kind: FileKind, commit: i64) -> String {
        let path = format!("{kind}/{commit:010}-{:016x}.parquet", rand::random::<u64>());
        match self.location_of_new_files() {
            LOCAL => path,
            shared => format!("{shared}/{path}"),
        }
    }

    fn store(&self, path: &str) -> Result<Arc<dyn ObjectStore>> {
        let store = self.stores.get(location_of(path)).cloned();
        store.ok_or_else(|| StoreError::in_file(path, "it is in a place that this process cannot reach"))
    }

    pub fn start_upload(&self, path: &str, content: PutPayload) -> Result<Upload> {
        let (store, location) = (self.store(path)?, Path::from(path));
        Ok(Upload {
            path: path.to_owned(),
            task: self.runtime.spawn(async move { store.put(&location, content).await }),
        })
    }

    pub fn finish_upload(&self, Upload { path, task }: Upload) -> Result<()> {
        let put = self.runtime.block_on(task).map_err(|cause| StoreError::in_file(&path, cause))?;
        put.map(drop).map_err(|cause| StoreError::in_file(&path, cause))
    }

    pub fn put(&self, path: &str, content: PutPayload) -> Result<()> {
        self.finish_upload(self.start_upload(path, content)?)
    }

    pub fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let store = self.store(path)?;
        match self.runtime.block_on(async { store.get(&path.into()).await?.bytes().await }) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|cause| StoreError::in_file(path, cause)),
        }
    }

    /// One that is already gone is no error: a crash may have come before it was struck off.
    pub fn delete(&self, path: &str) -> Result<()> {
        match self.runtime.block_on(self.store(path)?.delete(&path.into())) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(StoreError::in_file(path, cause)),
        }
    }

    /// These columns, or all if `None`.
    pub fn batches<'o>(
        &'o self,
        file: &'o FileEntry,
        columns: Option<&[&str]>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<'o>> {
        let in_file = |cause| StoreError::in_file(&file.path, cause);
        let reader =
            Reader { store: self.store(&file.path)?, path: file.path.as_str().into(), bytes: file.bytes as u64 };
        let builder = self.runtime.block_on(ParquetRecordBatchStreamBuilder::new(reader)).map_err(in_file)?;
        let mask = columns.map(|names| ProjectionMask::columns(builder.parquet_schema(), names.iter().copied()));
        let builder = builder.with_projection(mask.unwrap_or(ProjectionMask::all())).with_batch_size(BATCH_ROWS);
        let mut batches = builder.build().map_err(in_file)?;
        Ok(std::iter::from_fn(move || Some(self.runtime.block_on(batches.next())?.map_err(in_file))))
    }

    pub fn read(
        &self,
        file: &FileEntry,
        columns: Option<&[&str]>,
        mut visit: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut visit = |batch| visit(&batch).map_err(|cause| StoreError::in_file(&file.path, cause));
        self.batches(file, columns)?.try_for_each(|batch| visit(batch?))
    }
}

/// Writing a commit's files takes a burst of CPU, which the live views should not wait behind.
fn give_way() {
    #[cfg(target_os = "linux")]
    rustix::process::setpriority_process(None, NICENESS).unwrap_or_default();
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

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        let read = async move { self.store.get_ranges(&self.path, &ranges).await };
        read.map_err(|cause| ParquetError::External(cause.into())).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let bytes = self.bytes;
        ParquetMetaDataReader::new().load_and_finish(self, bytes).map_ok(Arc::new).boxed()
    }
}
