//! The user's views and metrics as programs that the dataflow can keep.
//!
//! DataFusion plans the SQL and evaluates its expressions. Only a subset of plans is taken: one chain from `steps` or
//! `sessions`, through filters, projections and lookup joins, into aggregates that can be summed. Any error here is
//! the reason why a view is an ordinary one, and says nothing against its SQL.

mod aggregate;
mod batches;
mod chain;
mod join;
mod period;
mod planner;
mod row_wise;
mod stage;
mod view;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SessionState;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use parking_lot::Mutex;
use rrsi_config::{Config, SqlKind};
use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::session::{RoutineBlanks, Session};
use rrsi_operators::own_views::{Input, Inputs, Program, ProgramResult, Programs};
use rrsi_store::files::table::Rows;
use rrsi_store::files::{records, sessions};
use rrsi_support::log::catch_panic;

pub(crate) use self::period::at_time;
use self::planner::Planner;
pub(crate) use self::planner::{Sources, ViewStack};
pub(crate) use self::view::LiveView;
use crate::fault::describe;
use crate::lookup::Lookups;
use crate::session::STACK_BYTES;
use crate::session::base_state;

/// Each view that can be live, and each metric that rollouts are judged by. `rrsi views` says why another is not.
pub fn plan_all(config: &Arc<Config>, routine_blanks: &RoutineBlanks) -> Programs {
    let views = config.views.keys().map(|name| (SqlKind::View, name));
    let files = Vec::from_iter(views.chain(config.regularization.metrics.keys().map(|name| (SqlKind::Metric, name))));
    let plan = || -> datafusion::common::Result<Vec<Arc<dyn Program>>> {
        let no_spill = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let state = base_state(config, RuntimeEnvBuilder::new().with_disk_manager_builder(no_spill))?;
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let lookups = Lookups::default();
        let plan_one = |(kind, name): &(SqlKind, &String)| {
            let planned = catch_panic(|| {
                runtime.block_on(
                    Planner::new(&state, Sources { config, routine_blanks, lookups: &lookups })?.plan(*kind, name),
                )
            });
            Some(Arc::new(planned.ok()?.ok()?) as _)
        };
        Ok(files.iter().filter_map(plan_one).collect())
    };
    let on_large_stack = || {
        let planned = std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, plan).map(|thread| thread.join())
        });
        match planned {
            Ok(Ok(Ok(programs))) => programs,
            other => {
                tracing::error!("no view can be planned: {:?}", other.map(|ended| ended.map(|planned| planned.err())));
                Vec::new()
            }
        }
    };
    let all = if files.is_empty() { Vec::new() } else { on_large_stack() };
    let columns = |input| {
        let definitions = all.iter().map(|program| program.definition()).filter(|definition| definition.input == input);
        definitions.flat_map(|definition| definition.columns.clone()).collect()
    };
    Programs {
        inputs: Arc::new(StoredColumns { records: columns(Input::Records), summaries: columns(Input::Summaries) }),
        all,
    }
}

/// Those that some program reads.
struct StoredColumns {
    records: Arc<[String]>,
    summaries: Arc<[String]>,
}

impl Inputs for StoredColumns {
    fn records(&self, batch: &Batch, commit: i64) -> ProgramResult<RecordBatch> {
        Rows::as_arrow(&self.records, |rows| records::encode(rows, batch, commit)).map_err(|error| error.to_string())
    }

    fn summaries(&self, summaries: &[(Label, Arc<Session>)]) -> ProgramResult<RecordBatch> {
        Rows::as_arrow(&self.summaries, |rows| sessions::encode(rows, summaries, 0)).map_err(|error| error.to_string())
    }
}

/// The reason why it is not live, if it is not.
type Planned = Result<Arc<LiveView>, String>;

/// A query runner's own, by their files, so that each is planned once.
#[derive(Default)]
pub(crate) struct PlannedViews(Mutex<HashMap<String, (RoutineBlanks, Planned)>>);

impl PlannedViews {
    pub async fn get(&self, sources: Sources<'_>, state: &SessionState, kind: SqlKind, name: &str) -> Planned {
        let routine_blanks = sources.routine_blanks;
        if let Some((_, known)) = self.0.lock().get(&kind.path(name)).filter(|(blanks, _)| blanks == routine_blanks) {
            return known.clone();
        }
        let planned = async { Planner::new(state, sources)?.plan(kind, name).await };
        let planned = planned.await.map(Arc::new).map_err(|error| describe(&error).problem);
        self.0.lock().insert(kind.path(name), (routine_blanks.clone(), planned.clone()));
        planned
    }
}
