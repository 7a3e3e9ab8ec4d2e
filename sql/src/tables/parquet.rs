//! The committed files of one kind, as a table.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, ScalarValue, Statistics};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use foldhash::HashMap;
use rrsi_model::time::Time;
use rrsi_store::columns::TIME_ZONE;
use rrsi_store::files::{FileEntry, FileKind};
use rrsi_store::location::Locations;

use super::QueryContext;
use crate::fault::external;

/// DataFusion wants an object store here. It is an empty one, since [`Files`] does all the reading.
pub const HISTORY_URL: &str = "rrsi://history";

#[derive(Clone, Debug)]
pub struct ParquetTable {
    schema: SchemaRef,
    files: Arc<Files>,
    /// If so, only the files that have one of these are read.
    commits: Option<BTreeSet<i64>>,
    filters_early: bool,
}

#[derive(Debug)]
struct Files {
    oldest_first: Vec<FileEntry>,
    /// The place of each path in that list.
    places: HashMap<String, usize>,
    locations: Locations,
}

impl ParquetFileReaderFactory for Files {
    fn create_reader(
        &self,
        _partition: usize,
        file: PartitionedFile,
        _footer_bytes: Option<usize>,
        _metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let entry = &self.oldest_first[self.places[file.path().as_ref()]];
        Ok(Box::new(self.locations.reader(entry).map_err(external)?))
    }
}

impl ParquetTable {
    pub fn new(context: &QueryContext<'_>, kind: FileKind, oldest_first: Vec<FileEntry>) -> Result<Self> {
        let places = oldest_first.iter().enumerate().map(|(place, file)| (file.path.clone(), place)).collect();
        let locations = context.catalog.manifest().locations().map_err(external)?;
        Ok(Self {
            schema: kind.schema(),
            files: Arc::new(Files { oldest_first, places, locations }),
            commits: None,
            filters_early: false,
        })
    }

    /// For a filter that few rows pass: their other columns are then not decoded.
    pub fn filtering_early(self, filters_early: bool) -> Self {
        Self { filters_early, ..self }
    }

    /// It has all rows of these commits, and may have others.
    pub fn of_commits(&self, commits: &BTreeSet<i64>) -> Self {
        Self { commits: Some(commits.clone()), ..self.clone() }
    }

    /// With the catalog's ranges of times and commits, so that a file outside a query's range is never opened.
    fn describe(&self, file: &FileEntry) -> Result<PartitionedFile> {
        let mut statistics = Statistics::new_unknown(&self.schema).with_num_rows(Precision::Exact(file.rows as usize));
        if file.min_ts <= file.max_ts {
            let exactly =
                |time: Time| Precision::Exact(ScalarValue::TimestampMicrosecond(Some(time.0), Some(TIME_ZONE.into())));
            let times = &mut statistics.column_statistics[self.schema.index_of(file.kind.time_column())?];
            times.min_value = exactly(file.min_ts);
            times.max_value = exactly(file.max_ts);
        }
        let commits = &mut statistics.column_statistics[self.schema.index_of("commit_id")?];
        // They are only bounds, but DataFusion skips no file by any other kind. It answers no query from a file's own.
        commits.min_value = Precision::Exact(file.first_commit.into());
        commits.max_value = Precision::Exact(file.last_commit.into());
        Ok(PartitionedFile::new(&file.path, file.bytes as u64).with_statistics(Arc::new(statistics)))
    }
}

#[async_trait]
impl TableProvider for ParquetTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let is_wanted = |file: &&FileEntry| {
            self.commits
                .as_ref()
                .is_none_or(|commits| commits.range(file.first_commit..=file.last_commit).next().is_some())
        };
        let files = Vec::from_iter(self.files.oldest_first.iter().filter(is_wanted));
        if files.is_empty() {
            let schema = projection.map(|columns| self.schema.project(columns)).transpose()?;
            return Ok(Arc::new(EmptyExec::new(schema.map_or_else(|| self.schema(), Arc::new))));
        }
        let described = files.iter().map(|file| self.describe(file)).collect::<Result<Vec<_>>>()?;
        let rows = files.iter().map(|file| file.rows as usize).sum();
        let source = ParquetSource::new(self.schema())
            .with_pushdown_filters(self.filters_early)
            .with_parquet_file_reader_factory(Arc::clone(&self.files) as _);
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::parse(HISTORY_URL)?, Arc::new(source))
            .with_file_groups(FileGroup::new(described).split_files(state.config().target_partitions()))
            .with_statistics(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(rows)))
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
