//! `sessions` and `episodes`, which have a row for each session. The summaries tell which sessions a query wants and
//! which commits have their records, and only those are read.
//!
//! The rows themselves come from the records, since a summary has neither texts nor today's prices.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Int64Type, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::{MemTable, TableType, ViewTable, provider_as_source, source_as_provider};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, TableProviderFilterPushDown, TableScan, col,
    lit,
};
use datafusion::physical_plan::{ExecutionPlan, collect};

use super::QueryContext;
use super::parquet::ParquetTable;

/// A query with a `LIMIT` of at most this is first tried on a few sessions.
const SMALL_LIMIT: usize = 1000;
/// Beside twice the limit, for those that have no row or fail a filter.
const SPARE_SESSIONS: usize = 100;

#[derive(Debug)]
pub struct BySession {
    whole: LogicalPlan,
    summaries: LogicalPlan,
    /// The query optimizes the physical plan that it is given, and DataFusion cannot do that twice.
    unoptimizing: SessionState,
}

impl BySession {
    pub async fn new(context: &QueryContext<'_>, whole: LogicalPlan) -> Result<Self> {
        let summaries = "SELECT session_id, session_hash, ended_at, commit_id FROM session_summaries";
        let unoptimizing = SessionStateBuilder::new_from_existing(context.state.clone())
            .with_physical_optimizer_rules(Vec::new())
            .build();
        Ok(Self { whole, summaries: context.plan(summaries, &[]).await?, unoptimizing })
    }

    fn summaries_passing(&self, filters: &[Expr]) -> Result<LogicalPlanBuilder> {
        let condition = conjunction(filters.iter().filter_map(on_summaries)).unwrap_or(lit(true));
        LogicalPlanBuilder::from(self.summaries.clone()).filter(condition)
    }

    /// Other sessions may be in it with only some of their steps. Those fail the filters all the same.
    async fn narrowed(&self, state: &dyn Session, filters: &[Expr]) -> Result<ViewTable> {
        if !filters.iter().any(|filter| on_summaries(filter).is_some()) {
            return Ok(ViewTable::new(self.whole.clone(), None));
        }
        let wanted = self.summaries_passing(filters)?.project([col("session_hash")])?.alias("wanted")?;
        let all = LogicalPlanBuilder::from(self.summaries.clone()).alias("all")?.build()?;
        let theirs = wanted.join(all, JoinType::RightSemi, (vec!["session_hash"], vec!["session_hash"]), None)?;
        let found = run(state, theirs.project([col("commit_id")])?.distinct()?).await?;
        let commits = found.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().iter().flatten());
        let commits = BTreeSet::from_iter(commits);
        let names_sessions = filters.iter().any(is_on_id);
        let plan = self.whole.clone().transform(|node| {
            let LogicalPlan::TableScan(scan) = node else { return Ok(Transformed::no(node)) };
            let provider = source_as_provider(&scan.source)?;
            let source = match (provider.as_ref() as &dyn Any).downcast_ref::<ParquetTable>() {
                Some(table) => provider_as_source(Arc::new(table.of_commits(&commits).filtering_early(names_sessions))),
                None => scan.source,
            };
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan })))
        })?;
        Ok(ViewTable::new(plan.data, None))
    }

    /// `None` unless the first few sessions give enough rows.
    async fn first_rows(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: usize,
    ) -> Result<Option<MemTable>> {
        let first = self
            .summaries_passing(filters)?
            .project([col("session_id")])?
            .limit(0, Some(2 * limit + SPARE_SESSIONS))?;
        let mut ids = Vec::new();
        for batch in run(state, first).await? {
            for row in 0..batch.num_rows() {
                ids.push(lit(ScalarValue::try_from_array(batch.column(0), row)?));
            }
        }
        if ids.is_empty() {
            return Ok(None);
        }
        let filters = [filters, &[col("session_id").in_list(ids, false)]].concat();
        let plan = self.narrowed(state, &filters).await?.scan(state, projection, &filters, Some(limit)).await?;
        let schema = plan.schema();
        let rows = collect(plan, state.task_ctx()).await?;
        let has_enough = rows.iter().map(RecordBatch::num_rows).sum::<usize>() >= limit;
        has_enough.then(|| MemTable::try_new(schema, vec![rows])).transpose()
    }
}

async fn run(state: &dyn Session, plan: LogicalPlanBuilder) -> Result<Vec<RecordBatch>> {
    collect(state.create_physical_plan(&plan.build()?).await?, state.task_ctx()).await
}

fn is_on_id(filter: &Expr) -> bool {
    filter.any_column_refs() && filter.column_refs().iter().all(|column| column.name == "session_id")
}

/// A condition that some summary of a session meets, if its row passes the filter.
fn on_summaries(filter: &Expr) -> Option<Expr> {
    match filter {
        _ if is_on_id(filter) => Some(filter.clone()),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Gt | Operator::GtEq, right })
            if right.as_literal().is_some()
                && left.try_as_col().is_some_and(|column| ["started_at", "ended_at"].contains(&column.name())) =>
        {
            Some(col("ended_at").gt_eq(*right.clone()))
        }
        _ => None,
    }
}

#[async_trait]
impl TableProvider for BySession {
    /// The optimizer may lose the knowledge that a column is never null, and a table must not promise more than its plan.
    fn schema(&self) -> SchemaRef {
        let fields = self.whole.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        Arc::new(Schema::new(Vec::from_iter(fields)))
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(limit) = limit.filter(|limit| *limit <= SMALL_LIMIT)
            && let Some(rows) = self.first_rows(state, projection, filters, limit).await?
        {
            return rows.scan(state, None, &[], None).await;
        }
        self.narrowed(state, filters).await?.scan(&self.unoptimizing, projection, filters, limit).await
    }
}
