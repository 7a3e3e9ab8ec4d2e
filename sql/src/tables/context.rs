//! Plans and runs SQL for one query. Planning builds the tables that it names, and a table may plan more SQL.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use rrsi_config::Config;
use rrsi_config::SqlKind;
use rrsi_decisions::query::Query;
use rrsi_model::session::{RoutineBlanks, Standards};
use rrsi_store::catalog::Catalog;
use serde::de::DeserializeOwned;

use super::{Need, RunningSums};
use crate::answer;
use crate::fault::describe;
use crate::fault::{external, first_mention, placed};
use crate::live::{LiveView, Sources};
use crate::live::{PlannedViews, ViewStack};
use crate::lookup::Lookups;
use crate::statement::{self, Literal, Literals};

/// One query's view of the store. It holds only the tables that the query has needed so far.
pub struct QueryContext<'e> {
    pub config: &'e Arc<Config>,
    pub query: &'e Query,
    pub catalog: Catalog,
    pub(crate) routine_blanks: RoutineBlanks,
    pub(crate) state: SessionState,
    pub(crate) tables: Arc<MemorySchemaProvider>,
    pub(crate) literals: Literals,
    pub(crate) need: Need,
    pub(crate) lookups: &'e Lookups,
    pub(crate) views: &'e PlannedViews,
    pub(crate) sums: &'e RunningSums,
    pub(crate) building: ViewStack,
}

impl QueryContext<'_> {
    pub fn standards(&self) -> Standards<'_> {
        Standards { low_score: self.config.harness.classes.low_score.0, routine_blanks: &self.routine_blanks }
    }

    /// Hands over each batch of the result as it comes.
    pub async fn scan(
        &self,
        sql: &str,
        more: &[(&str, Literal)],
        mut visit: impl FnMut(&RecordBatch) -> rrsi_store::Result<()>,
    ) -> Result<()> {
        let mut batches = self.execute(&self.plan(sql, more).await?).await?;
        while let Some(batch) = batches.try_next().await? {
            visit(&batch).map_err(external)?;
        }
        Ok(())
    }

    pub(crate) async fn plan_query(&self, kind: Option<SqlKind>) -> Result<LogicalPlan> {
        let Query { sql, parameters, .. } = self.query;
        let mut literals = self.literals.clone();
        literals.extend(parameters.iter().map(|(name, value)| (name.clone(), Literal::Json(value.clone()))));
        let statement = statement::parse(sql, &literals)?;
        statement::check_read_only(&statement, kind)?;
        self.plan_statement(statement, sql).await
    }

    /// The error is the reason why it is not live.
    pub(crate) async fn live_view(&self, kind: SqlKind, name: &str) -> std::result::Result<Arc<LiveView>, String> {
        let sources = Sources { config: self.config, routine_blanks: &self.routine_blanks, lookups: self.lookups };
        self.views.get(sources, &self.state, kind, name).await
    }

    /// Plans a view or a metric of the user's, which another query reads. A fault names its file.
    pub(crate) async fn plan_file(&self, kind: SqlKind, name: &str) -> Result<LogicalPlan> {
        let sql = &self.config.sql_of(kind)[name];
        let plan = async {
            let statement = statement::parse(sql, &self.literals)?;
            statement::check_read_only(&statement, Some(kind))?;
            self.plan_statement(statement, sql).await
        };
        let plan = self.building.within(&kind.path(name), plan).await;
        plan.map_err(|error| plan_datafusion_err!("{}", describe(&error).in_file(kind, name)))
    }

    /// Plans SQL of our own, with more `$` parameters.
    pub async fn plan(&self, sql: &str, more: &[(&str, Literal)]) -> Result<LogicalPlan> {
        let mut literals = self.literals.clone();
        literals.extend(more.iter().map(|(name, literal)| ((*name).to_owned(), literal.clone())));
        self.plan_statement(statement::parse(sql, &literals)?, sql).await
    }

    pub async fn rows<Row: DeserializeOwned>(&self, sql: &str, more: &[(&str, Literal)]) -> Result<Vec<Row>> {
        let json = answer::to_json(self.execute(&self.plan(sql, more).await?).await?, u32::MAX).await?;
        serde_json::from_str::<rrsi_decisions::query::Answer>(json.get())
            .map_err(external)?
            .into_rows()
            .map_err(external)
    }

    async fn plan_statement(&self, statement: datafusion::sql::parser::Statement, sql: &str) -> Result<LogicalPlan> {
        let references = self.state.resolve_table_references(&statement)?;
        let lists_tables = references.iter().any(|table| table.schema() == Some("information_schema"));
        let named = references.iter().filter(|table| table.schema() != Some("information_schema"));
        for name in named.map(|table| table.table()) {
            let is_function = self.state.table_functions().contains_key(name);
            if !self.provide(name, self.need).await? && !is_function {
                let error =
                    plan_datafusion_err!("there is no table `{name}`; there are {}", super::names(self).join(", "));
                return Err(placed(error, first_mention(sql, name)));
            }
        }
        if lists_tables {
            for name in super::names(self) {
                let provided = self.provide(&name, Need::Columns).await;
                // A broken view of the user's is left out, and hides no other table.
                if super::is_built_in_table(&name) {
                    provided?;
                }
            }
        }
        self.state.statement_to_plan(statement).await
    }

    /// Whether there is such a table.
    async fn provide(&self, name: &str, need: Need) -> Result<bool> {
        if !self.tables.table_exist(name) {
            let Some(table) = Box::pin(super::build(self, name, need)).await? else { return Ok(false) };
            // Another plan of this query may have built it meanwhile.
            if !self.tables.table_exist(name) {
                self.tables.register_table(name.to_owned(), table)?;
            }
        }
        Ok(true)
    }

    pub async fn execute(&self, plan: &LogicalPlan) -> Result<SendableRecordBatchStream> {
        execute_stream(self.state.create_physical_plan(plan).await?, self.state.task_ctx())
    }
}
