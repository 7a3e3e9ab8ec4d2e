//! Files in their locations, for callers that are not async.

use std::io;

use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::{ArrowError, FieldRef, SchemaRef};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayload};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::files::{FileEntry, FileKind};
use crate::location::{LOCAL, Location, Locations, location_of, path_in};
use crate::storage_url::StorageUrl;
use crate::{Result, StoreError};

const BATCH_ROWS: usize = 8192;
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

pub struct Objects {
    pub locations: Locations,
    pub location_of_new_files: String,
    runtime: Runtime,
}

/// A file on its way to durable storage.
pub struct Upload {
    path: String,
    task: JoinHandle<object_store::Result<object_store::PutResult>>,
}

/// Random, so that a new attempt at a commit never touches the files of a failed one.
pub fn new_path(location: &str, kind: FileKind, commit: i64) -> String {
    path_in(location, &format!("{kind}/{commit:010}-{:016x}.parquet", rand::random::<u64>()))
}

/// `None` unless [`new_path`] made it. A file that is half written has `#` and a number after that.
pub fn commit_in(path: &str) -> Option<i64> {
    let (commit, rest) = path.rsplit('/').next()?.split_once('-')?;
    let (random, unfinished) = rest.split_once(".parquet")?;
    let is_ours = random.len() == 16 && u64::from_str_radix(random, 16).is_ok();
    commit.parse().ok().filter(|_| is_ours && (unfinished.is_empty() || unfinished.starts_with('#')))
}

impl Objects {
    pub fn new(locations: Locations, location_of_new_files: &str) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime =
            builder.worker_threads(1).on_thread_start(give_way).enable_all().build().map_err(StoreError::Threads)?;
        Ok(Self { locations, location_of_new_files: location_of_new_files.into(), runtime })
    }

    pub fn in_location(location: &Location) -> Result<Self> {
        Self::new([location.clone()].into_iter().collect(), &location.name)
    }

    pub fn start_upload(&self, path: &str, content: PutPayload) -> Result<Upload> {
        let store = self.locations.store(path)?;
        let location = Path::from(path);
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

    /// For what the catalog does not list.
    pub fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let store = self.locations.store(path)?;
        match self.runtime.block_on(async { store.get(&path.into()).await?.bytes().await }) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|cause| StoreError::in_file(path, cause)),
        }
    }

    /// All of it, checked.
    pub fn content(&self, file: &FileEntry) -> Result<Bytes> {
        self.runtime.block_on(self.locations.reader(file)?.whole())
    }

    /// One that is already gone is no error: a crash may have come before it was struck off.
    pub fn delete(&self, path: &str) -> Result<()> {
        // The object store neither lists nor deletes what it has left half written.
        if let Some(StorageUrl::Folder(folder)) = self.place_of(location_of(path)) {
            return match std::fs::remove_file(folder.join(path)) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(StoreError::in_file(path, cause)),
                _ => Ok(()),
            };
        }
        match self.runtime.block_on(self.locations.store(path)?.delete(&path.into())) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(StoreError::in_file(path, cause)),
        }
    }

    fn place_of(&self, location: &str) -> Option<StorageUrl> {
        self.locations.all().into_iter().find(|known| known.name == location).map(|known| known.place)
    }

    /// The path and size of each history file that is there, whether or not it counts.
    pub fn list(&self, Location { name, place }: &Location) -> Result<Vec<(String, u64)>> {
        let mut found = Vec::new();
        for folder in FileKind::ALL.iter().map(|kind| path_in(name, kind.name())) {
            match place {
                StorageUrl::Folder(root) => {
                    let entries = match root.join(&folder).read_dir() {
                        Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                        entries => entries.map_err(|cause| place.error(cause))?,
                    };
                    for entry in entries {
                        let entry = entry.map_err(|cause| place.error(cause))?;
                        // One that is being written may have been renamed since.
                        let bytes = entry.metadata().map(|file| file.len());
                        found.extend(bytes.map(|bytes| (format!("{folder}/{}", entry.file_name().display()), bytes)));
                    }
                }
                StorageUrl::Bucket(_) => {
                    let listing = self.locations.store(&folder)?.list(Some(&folder.as_str().into()));
                    let listing = listing.map_ok(|object| (object.location.to_string(), object.size));
                    found.extend(
                        self.runtime.block_on(listing.try_collect::<Vec<_>>()).map_err(|cause| place.error(cause))?,
                    );
                }
            }
        }
        found.retain(|(path, _)| commit_in(path).is_some());
        Ok(found)
    }

    /// Whether a bucket has nothing under its prefix, or a folder nothing in it.
    pub fn is_empty(&self, place: &StorageUrl) -> Result<bool> {
        let first = self.runtime.block_on(self.locations.store(LOCAL)?.list(None).try_next());
        Ok(first.map_err(|cause| place.error(cause))?.is_none())
    }

    /// These columns, or all that its kind has if `None`.
    pub fn batches<'o>(
        &'o self,
        file: &'o FileEntry,
        columns: Option<&[&str]>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<'o>> {
        let in_file = |cause| match cause {
            ParquetError::External(cause) => {
                cause.downcast().map_or_else(|cause| StoreError::in_file(&file.path, cause), |named| *named)
            }
            cause => StoreError::in_file(&file.path, cause),
        };
        let builder = ParquetRecordBatchStreamBuilder::new(self.locations.reader(file)?);
        let builder = self.runtime.block_on(builder).map_err(in_file)?;
        let mask = columns.map(|names| ProjectionMask::columns(builder.parquet_schema(), names.iter().copied()));
        let builder = builder.with_projection(mask.unwrap_or(ProjectionMask::all())).with_batch_size(BATCH_ROWS);
        let mut batches = builder.build().map_err(in_file)?;
        let schema = columns.is_none().then(|| file.kind.schema());
        let whole = move |batch| match &schema {
            Some(schema) => with_all_columns(&batch, schema).map_err(ParquetError::from),
            None => Ok(batch),
        };
        Ok(std::iter::from_fn(move || Some(self.runtime.block_on(batches.next())?.and_then(&whole).map_err(in_file))))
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

/// A column that was added after a file was written is null in it, here as in SQL. So a new column rewrites no history.
fn with_all_columns(batch: &RecordBatch, schema: &SchemaRef) -> std::result::Result<RecordBatch, ArrowError> {
    let column = |field: &FieldRef| {
        batch
            .column_by_name(field.name())
            .cloned()
            .unwrap_or_else(|| new_null_array(field.data_type(), batch.num_rows()))
    };
    RecordBatch::try_new(SchemaRef::clone(schema), schema.fields().iter().map(column).collect())
}

/// Writing a commit's files takes a burst of CPU, which the live views should not wait behind.
fn give_way() {
    #[cfg(target_os = "linux")]
    rustix::process::setpriority_process(None, NICENESS).unwrap_or_default();
}
