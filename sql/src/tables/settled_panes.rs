//! `panes` as an anchor sees it. Compaction widens a pane once it is five minutes old, which would
//! move it across the edge of a range. Here it is wide already, so a replay sees what its decision saw.
//! It has only production, since nothing else may decide.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_err};
use datafusion::datasource::{TableType, ViewTable};
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Projection, TableProviderFilterPushDown,
};
use datafusion::physical_plan::ExecutionPlan;
use rrsi_model::pane::calls::COARSE;
use rrsi_model::pane::window::Period;

use super::QueryContext;
use crate::statement::{Literal, as_stored_time};

#[derive(Debug)]
pub struct SettledPanes(Projection);

impl SettledPanes {
    pub async fn new(context: &QueryContext<'_>) -> Result<Self> {
        // `date_bin` gives nanoseconds, and the column must keep the type that the table declares.
        let sql = format!(
            "SELECT CASE WHEN start >= $fine_since THEN start ELSE {} END AS start,
                    agent, tool, failure_class, duration_ms, max_duration_ms, steps, commit_id, model, false AS non_production
             FROM call_panes WHERE non_production IS NULL",
            as_stored_time(format!("date_bin(INTERVAL '{} seconds', start)", COARSE.as_secs()))
        );
        let fine_since = Literal::Time(context.query.snapshot.now - Period::FiveMinutes.length());
        match context.plan(&sql, &[("fine_since", fine_since)]).await? {
            LogicalPlan::Projection(projection) => Ok(Self(projection)),
            _ => internal_err!("a SELECT is a projection"),
        }
    }
}

/// Widening only moves a start back, so such a filter holds for the stored start too, and spares old files.
fn is_earliest_start(filter: &Expr) -> bool {
    matches!(filter, Expr::BinaryExpr(BinaryExpr { left, op: Operator::Gt | Operator::GtEq, right })
        if left.try_as_col().is_some_and(|column| column.name == "start") && right.as_literal().is_some())
}

#[async_trait]
impl TableProvider for SettledPanes {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.0.schema.inner())
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Inexact, Unsupported};
        Ok(filters.iter().map(|filter| if is_earliest_start(filter) { Inexact } else { Unsupported }).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let stored = LogicalPlanBuilder::from(Arc::clone(&self.0.input));
        let plan =
            filters.iter().cloned().try_fold(stored, LogicalPlanBuilder::filter)?.project(self.0.expr.clone())?;
        ViewTable::new(plan.build()?, None).scan(state, projection, &[], limit).await
    }
}
