//! DataFusion, set up to read the store and nothing else.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
    SchemaProvider,
};
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::object_store::memory::InMemory;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;
use rrsi_model::config::Config;
use rrsi_model::decision::ANCHOR_COLUMNS;
use rrsi_model::pane::window::Period;
use rrsi_model::query::Query;
use rrsi_model::session::{RoutineBlanks, Standards};
use rrsi_store::catalog::Catalog;
use rrsi_store::columns::TIME_ZONE;
use rrsi_store::folder::Folder;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::child::Setup;
use crate::export::{self, FileType};
use crate::fault::{first_mention, first_token, placed};
use crate::statement::{self, Literal, Literals};
use crate::{answer, functions, tables};

/// Operators spill at this share of the memory limit; the rest is for what they do not count.
const POOL_SHARE: f64 = 0.5;

pub struct Engine {
    folder: Folder,
    config: Arc<Config>,
    state: SessionState,
}

/// One query's view of the store. It holds only the tables that the query has needed so far.
pub struct Scope<'e> {
    pub config: &'e Config,
    pub query: &'e Query,
    pub catalog: Catalog,
    routine_blanks: RoutineBlanks,
    state: SessionState,
    tables: Arc<MemorySchemaProvider>,
    literals: Literals,
    need: tables::Need,
}

impl Engine {
    pub fn new(Setup { folder, config, spill }: Setup) -> Result<Self> {
        let memory_bytes = (config.harness.sql.memory_mib.get() as usize) << 20;
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(memory_bytes, POOL_SHARE).with_temp_file_path(spill);
        let runtime = runtime.build_arc()?;
        runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
        runtime.register_object_store(ObjectStoreUrl::parse(tables::HISTORY_URL)?.as_ref(), Arc::new(InMemory::new()));

        let mut settings = SessionConfig::new().with_information_schema(true);
        settings.options_mut().execution.time_zone = Some(TIME_ZONE.parse()?);
        settings.options_mut().sql_parser.collect_spans = true;
        let builder = SessionStateBuilder::new().with_config(settings).with_runtime_env(runtime);
        let mut state = builder.with_default_features().build();
        state.register_udaf(Arc::new(functions::percentile()))?;
        state.register_udaf(Arc::new(functions::usual_percentiles()))?;
        for function in [
            functions::price_nanos(Arc::clone(&config)),
            functions::provider_of(Arc::clone(&config)),
            functions::is_failed_call(),
            functions::words(),
            functions::show(),
            functions::json_texts(),
            functions::kept_share(),
            functions::one_line(),
        ] {
            state.register_udf(Arc::new(function))?;
        }
        Ok(Self { folder, config, state })
    }

    /// A serialized [`rrsi_model::query::Answer`].
    pub async fn answer(&self, query: &Query) -> Result<Box<RawValue>> {
        answer::to_json(self.run(query).await?, self.config.harness.sql.result_mib.get()).await
    }

    /// The number of rows, serialized.
    pub async fn export(&self, query: &Query, path: &Path, file_type: FileType) -> Result<Box<RawValue>> {
        serde_json::value::to_raw_value(&export::write(self.run(query).await?, path, file_type).await?)
            .map_err(external)
    }

    async fn run(&self, query: &Query) -> Result<SendableRecordBatchStream> {
        let scope = self.scope(query)?;
        let plan = scope.plan_query(query.candidate.is_some()).await?;
        if let Some(unread) = query.given.keys().find(|name| !scope.tables.table_exist(name)) {
            return plan_err!("rows are given for `{unread}`, which the anchor does not read");
        }
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        scope.execute(&plan).await
    }

    /// Plans it against tables with no rows. A fault that has no place of its own is put where the statement starts.
    pub async fn check_anchor(&self, query: &Query) -> Result<Box<RawValue>> {
        let scope = Scope { need: tables::Need::Columns, ..self.scope(query)? };
        let check = async {
            let plan = scope.plan_query(true).await?;
            let is_missing = |name: &&str| !plan.schema().has_column_with_unqualified_name(name);
            match ANCHOR_COLUMNS.into_iter().find(is_missing) {
                Some(missing) => plan_err!("it returns no `{missing}` column"),
                None => scope.state.optimize(&plan).map(drop),
            }
        };
        check.await.map_err(|error| placed(error, Some(first_token(&query.sql))))?;
        Ok(RawValue::NULL.to_owned())
    }

    fn scope<'e>(&'e self, query: &'e Query) -> Result<Scope<'e>> {
        let mut state = self.state.clone();
        state.execution_props_mut().query_execution_start_time = Some(query.snapshot.now.utc());

        let (names, tables) = (&state.config_options().catalog, Arc::new(MemorySchemaProvider::new()));
        let (schemas, catalogs) = (MemoryCatalogProvider::new(), MemoryCatalogProviderList::new());
        schemas.register_schema(&names.default_schema, Arc::clone(&tables) as _)?;
        catalogs.register_catalog(names.default_catalog.clone(), Arc::new(schemas));
        state.register_catalog_list(Arc::new(catalogs));

        let thresholds = self.config.regularization.parameters().into_iter();
        let mut literals: BTreeMap<_, _> = thresholds.map(|(name, value)| (name, Literal::Json(value))).collect();
        let snapshot = query.snapshot;
        for (name, time) in [
            ("wall_now", snapshot.wall_now),
            ("day_since", Period::Day.range(snapshot.now).since),
            ("episodes_quiet_since", snapshot.quiet_since(self.config.regularization.rollout.settle())),
            ("findings_since", snapshot.findings_since()),
        ] {
            literals.insert(name.into(), Literal::Time(time));
        }
        literals.insert("classes_low_score".into(), Literal::Json(self.config.harness.classes.low_score.0.into()));
        let catalog = Catalog::open_to_read(&self.folder).map_err(external)?;
        let routine_blanks = catalog.routine_blanks(snapshot.journal).map_err(external)?;
        for function in functions::outcome_tests(self.config.harness.classes.low_score.0, routine_blanks.clone()) {
            state.register_udf(Arc::new(function))?;
        }
        Ok(Scope {
            config: &self.config,
            query,
            catalog,
            routine_blanks,
            state,
            tables,
            literals,
            need: tables::Need::Rows,
        })
    }
}

impl Scope<'_> {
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

    async fn plan_query(&self, is_anchor: bool) -> Result<LogicalPlan> {
        let (Query { sql, parameters, .. }, mut literals) = (self.query, self.literals.clone());
        literals.extend(parameters.iter().map(|(name, value)| (name.clone(), Literal::Json(value.clone()))));
        let statement = statement::parse(sql, &literals)?;
        statement::check_read_only(&statement, is_anchor)?;
        self.plan_statement(statement, sql).await
    }

    /// Plans SQL of our own, with more `$` parameters.
    pub async fn plan(&self, sql: &str, more: &[(&str, Literal)]) -> Result<LogicalPlan> {
        let mut literals = self.literals.clone();
        literals.extend(more.iter().map(|(name, literal)| ((*name).to_owned(), literal.clone())));
        self.plan_statement(statement::parse(sql, &literals)?, sql).await
    }

    pub async fn batches(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        self.execute(&self.plan(sql, &[]).await?).await?.try_collect().await
    }

    pub async fn rows<Row: DeserializeOwned>(&self, sql: &str, more: &[(&str, Literal)]) -> Result<Vec<Row>> {
        let json = answer::to_json(self.execute(&self.plan(sql, more).await?).await?, u32::MAX).await?;
        serde_json::from_str::<rrsi_model::query::Answer>(json.get()).map_err(external)?.into_rows().map_err(external)
    }

    async fn plan_statement(&self, statement: datafusion::sql::parser::Statement, sql: &str) -> Result<LogicalPlan> {
        let references = self.state.resolve_table_references(&statement)?;
        let lists_tables = references.iter().any(|table| table.schema() == Some("information_schema"));
        let named = references.iter().filter(|table| table.schema() != Some("information_schema"));
        for name in named.map(|table| table.table()) {
            let is_function = self.state.table_functions().contains_key(name);
            if !self.provide(name, self.need).await? && !is_function {
                let error =
                    plan_datafusion_err!("there is no table `{name}`; there are {}", tables::names(self).join(", "));
                return Err(placed(error, first_mention(sql, name)));
            }
        }
        if lists_tables {
            for name in tables::names(self) {
                self.provide(&name, tables::Need::Columns).await?;
            }
        }
        self.state.statement_to_plan(statement).await
    }

    /// Whether there is such a table.
    async fn provide(&self, name: &str, need: tables::Need) -> Result<bool> {
        if !self.tables.table_exist(name) {
            let Some(table) = Box::pin(tables::build(self, name, need)).await? else { return Ok(false) };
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

pub fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
