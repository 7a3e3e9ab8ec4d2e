//! The committed files of one kind, as a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, ScalarValue, Statistics};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use rrsi_model::time::Time;
use rrsi_store::columns::TIME_ZONE;
use rrsi_store::files::{FileEntry, FileKind};
use rrsi_store::location::location_of;

use crate::engine::Scope;

#[derive(Debug)]
pub struct ParquetTable {
    schema: SchemaRef,
    locations: Vec<(ObjectStoreUrl, Vec<FileEntry>)>,
}

impl ParquetTable {
    pub fn new(scope: &Scope<'_>, kind: FileKind, files: Vec<FileEntry>) -> Result<Self> {
        let mut by_location: BTreeMap<String, Vec<_>> = BTreeMap::new();
        files.into_iter().for_each(|file| by_location.entry(location_of(&file.path).into()).or_default().push(file));
        let locations = by_location.into_iter().map(|(name, files)| Ok((scope.reach(&name)?, files)));
        Ok(Self { schema: kind.schema(), locations: locations.collect::<Result<_>>()? })
    }

    /// With the catalog's range of times, so that a file outside a query's range is never opened.
    fn describe(&self, file: &FileEntry) -> Result<PartitionedFile> {
        let mut statistics = Statistics::new_unknown(&self.schema).with_num_rows(Precision::Exact(file.rows as usize));
        if file.min_ts <= file.max_ts {
            let exactly =
                |time: Time| Precision::Exact(ScalarValue::TimestampMicrosecond(Some(time.0), Some(TIME_ZONE.into())));
            let times = &mut statistics.column_statistics[self.schema.index_of(file.kind.time_column())?];
            (times.min_value, times.max_value) = (exactly(file.min_ts), exactly(file.max_ts));
        }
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
        projection: Option<&[usize]>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if self.locations.is_empty() {
            let schema = projection.map(|columns| self.schema.project(columns)).transpose()?;
            return Ok(Arc::new(EmptyExec::new(schema.map_or_else(|| self.schema(), Arc::new))));
        }
        let scan = |(url, files): &(ObjectStoreUrl, Vec<FileEntry>)| {
            let described = files.iter().map(|file| self.describe(file)).collect::<Result<Vec<_>>>()?;
            let rows = files.iter().map(|file| file.rows as usize).sum();
            let scan = FileScanConfigBuilder::new(url.clone(), Arc::new(ParquetSource::new(self.schema())))
                .with_file_groups(FileGroup::new(described).split_files(state.config().target_partitions()))
                .with_statistics(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(rows)))
                .with_projection_indices(projection.map(<[usize]>::to_vec))?
                .with_limit(limit);
            Ok(DataSourceExec::from_data_source(scan.build()) as _)
        };
        UnionExec::try_new(self.locations.iter().map(scan).collect::<Result<_>>()?)
    }
}
