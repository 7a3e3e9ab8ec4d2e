//! DataFusion, set up to read the store and nothing else.

use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::common::{Result, plan_err};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::object_store::memory::InMemory;
use rrsi_config::Config;
use rrsi_config::SqlKind;
use rrsi_decisions::query::Query;
use rrsi_model::pane::window::Period;
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;
use serde_json::value::RawValue;

use crate::answer;
use crate::check::check;
use crate::export::{self, FileType};
use crate::fault::external;
use crate::live::PlannedViews;
use crate::lookup::Lookups;
use crate::session;
use crate::statement::Literal;
use crate::tables::{self, QueryContext, RunningSums};

pub struct Engine {
    folder: Folder,
    config: Arc<Config>,
    state: SessionState,
    lookups: Lookups,
    views: PlannedViews,
    sums: RunningSums,
}

impl Engine {
    pub fn new(folder: Folder, config: Arc<Config>, spill: &Path) -> Result<Self> {
        let state = session::base_state(&config, RuntimeEnvBuilder::new().with_temp_file_path(spill))?;
        let history = ObjectStoreUrl::parse(tables::HISTORY_URL)?;
        state.runtime_env().register_object_store(history.as_ref(), Arc::new(InMemory::new()));
        Ok(Self {
            folder,
            config,
            state,
            lookups: Lookups::default(),
            views: PlannedViews::default(),
            sums: RunningSums::default(),
        })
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
        let plan = context.plan_query(query.candidate.as_ref().map(|_| SqlKind::Anchor)).await?;
        if let Some(unread) = query.given.keys().find(|name| !context.tables.table_exist(name)) {
            return plan_err!("rows are given for `{unread}`, which the SQL does not read");
        }
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        context.execute(&plan).await
    }

    /// A serialized [`crate::Checked`].
    pub async fn check(&self, kind: SqlKind, name: &str, query: &Query) -> Result<Box<RawValue>> {
        let context = QueryContext { need: tables::Need::Columns, ..self.context(query)? };
        serde_json::value::to_raw_value(&check(&context, kind, name).await?).map_err(external)
    }

    fn context<'e>(&'e self, query: &'e Query) -> Result<QueryContext<'e>> {
        let snapshot = query.snapshot;
        let catalog = Catalog::open_to_read(&self.folder).map_err(external)?;
        let routine_blanks = catalog.journal().routine_blanks(snapshot.journal).map_err(external)?;
        let (mut state, tables) = session::for_one_query(&self.state, &self.config, &routine_blanks)?;
        state.execution_props_mut().query_execution_start_time = Some(snapshot.now.utc());
        let mut literals = session::thresholds(&self.config);
        for (name, time) in [
            ("wall_now", snapshot.wall_now),
            ("day_since", Period::Day.range(snapshot.now).since),
            ("episodes_quiet_since", snapshot.quiet_since(self.config.regularization.rollout.settle())),
            ("findings_since", snapshot.findings_since()),
        ] {
            literals.insert(name.into(), Literal::Time(time));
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
            lookups: &self.lookups,
            views: &self.views,
            sums: &self.sums,
            building: Default::default(),
        })
    }
}
