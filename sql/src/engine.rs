//! DataFusion, set up to read the store and nothing else.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
    SchemaProvider,
};
use datafusion::common::{Result, plan_err};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::object_store::memory::InMemory;
use datafusion::prelude::SessionConfig;
use rrsi_config::Config;
use rrsi_decisions::decision::ANCHOR_COLUMNS;
use rrsi_decisions::query::Query;
use rrsi_model::pane::window::Period;
use rrsi_store::catalog::Catalog;
use rrsi_store::columns::TIME_ZONE;
use rrsi_store::folder::Folder;
use serde_json::value::RawValue;

use crate::export::{self, FileType};
use crate::fault::{external, first_token, placed};
use crate::statement::Literal;
use crate::tables::{self, QueryContext};
use crate::{answer, functions};

/// Operators spill at this share of the memory limit; the rest is for what they do not count.
const POOL_SHARE: f64 = 0.5;

pub struct Engine {
    folder: Folder,
    config: Arc<Config>,
    state: SessionState,
}

impl Engine {
    pub fn new(folder: Folder, config: Arc<Config>, spill: &Path) -> Result<Self> {
        let memory_bytes = (config.harness.sql.memory_mib.get() as usize) << 20;
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(memory_bytes, POOL_SHARE).with_temp_file_path(spill);
        let runtime = runtime.build_arc()?;
        runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
        runtime.register_object_store(ObjectStoreUrl::parse(tables::HISTORY_URL)?.as_ref(), Arc::new(InMemory::new()));

        let mut settings = SessionConfig::new().with_information_schema(true);
        settings.options_mut().execution.time_zone = Some(TIME_ZONE.into());
        settings.options_mut().sql_parser.collect_spans = true;
        let builder = SessionStateBuilder::new().with_config(settings).with_runtime_env(runtime);
        let mut state = builder.with_default_features().build();
        state.register_udaf(Arc::new(functions::health()))?;
        state.register_udaf(Arc::new(functions::percentile()))?;
        state.register_udaf(Arc::new(functions::usual_percentiles()))?;
        for function in [
            functions::price_nanos(Arc::clone(&config)),
            functions::charge_nanos(Arc::clone(&config)),
            functions::needs_price(),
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

    /// A serialized [`rrsi_decisions::query::Answer`].
    pub async fn answer(&self, query: &Query) -> Result<Box<RawValue>> {
        answer::to_json(self.run(query).await?, self.config.harness.sql.result_mib.get()).await
    }

    /// The number of rows, serialized.
    pub async fn export(&self, query: &Query, path: &Path, file_type: FileType) -> Result<Box<RawValue>> {
        serde_json::value::to_raw_value(&export::write(self.run(query).await?, path, file_type).await?)
            .map_err(external)
    }

    async fn run(&self, query: &Query) -> Result<SendableRecordBatchStream> {
        let context = self.context(query)?;
        let plan = context.plan_query(query.candidate.is_some()).await?;
        if let Some(unread) = query.given.keys().find(|name| !context.tables.table_exist(name)) {
            return plan_err!("rows are given for `{unread}`, which the anchor does not read");
        }
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        context.execute(&plan).await
    }

    /// Plans it against tables with no rows. A fault that has no place of its own is put where the statement starts.
    pub async fn check_anchor(&self, query: &Query) -> Result<Box<RawValue>> {
        let context = QueryContext { need: tables::Need::Columns, ..self.context(query)? };
        let check = async {
            let plan = context.plan_query(true).await?;
            let is_missing = |name: &&str| !plan.schema().has_column_with_unqualified_name(name);
            match ANCHOR_COLUMNS.into_iter().find(is_missing) {
                Some(missing) => plan_err!("it returns no `{missing}` column"),
                None => context.state.optimize(&plan).map(drop),
            }
        };
        check.await.map_err(|error| placed(error, Some(first_token(&query.sql))))?;
        Ok(RawValue::NULL.to_owned())
    }

    fn context<'e>(&'e self, query: &'e Query) -> Result<QueryContext<'e>> {
        let mut state = self.state.clone();
        state.execution_props_mut().query_execution_start_time = Some(query.snapshot.now.utc());

        let names = &state.config_options().catalog;
        let tables = Arc::new(MemorySchemaProvider::new());
        let schemas = MemoryCatalogProvider::new();
        let catalogs = MemoryCatalogProviderList::new();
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
        let routine_blanks = catalog.journal().routine_blanks(snapshot.journal).map_err(external)?;
        for function in functions::outcome_tests(self.config.harness.classes.low_score.0, routine_blanks.clone()) {
            state.register_udf(Arc::new(function))?;
        }
        Ok(QueryContext {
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
