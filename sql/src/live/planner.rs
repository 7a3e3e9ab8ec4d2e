//! Plans a view against the stored form of `steps` and `sessions`, with every view that it reads written out in it.
//!
//! This also runs inside `serve`, so whatever could exhaust its stack or its memory is refused before it is optimized.

use std::sync::Arc;

use datafusion::arrow::ARROW_VERSION;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::datasource::MemTable;
use datafusion::datasource::ViewTable;
use datafusion::datasource::empty::EmptyTable;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility, create_udf};
use datafusion::optimizer::Optimizer;
use parking_lot::Mutex;
use rrsi_config::{Config, SqlKind};
use rrsi_model::session::RoutineBlanks;
use rrsi_operators::own_views::Role;
use rrsi_store::files::FileKind;
use rrsi_store::files::sessions::OUTCOME_COLUMNS;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::chain::{Chain, PRICED_LATER};
use super::period::mark_periods;
use super::view::LiveView;
use crate::lookup::Lookups;
use crate::session::{for_one_query, thresholds};
use crate::statement;
use crate::views::STEPS;

/// Raise it for any change to what a pane of the same SQL holds. Every view is then filled again.
const PANE_VERSION: u32 = 1;
const MAX_SQL_BYTES: usize = 64 << 10;
const MAX_NODES: usize = 200;
/// Evaluation recurses, on the stack of a worker.
const MAX_EXPRESSION_DEPTH: usize = 64;
/// Each can make a value of any size from a small one.
const UNBOUNDED_FUNCTIONS: [&str; 7] =
    ["repeat", "lpad", "rpad", "range", "generate_series", "array_repeat", "array_resize"];
/// Those that keep a plan within the subset, in DataFusion's own order.
const RULES: [&str; 7] = [
    "simplify_expressions",
    "replace_distinct_aggregate",
    "decorrelate_predicate_subquery",
    "extract_equijoin_predicate",
    "eliminate_cross_join",
    "push_down_filter",
    "optimize_projections",
];

/// The files whose plans are under way, each waiting for the next.
#[derive(Default)]
pub struct ViewStack(Mutex<Vec<String>>);

impl ViewStack {
    pub async fn within<T>(&self, file: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.0.lock().iter().any(|waiting| waiting == file) {
            return plan_err!("it reads itself");
        }
        self.0.lock().push(file.to_owned());
        let outcome = work.await;
        self.0.lock().pop();
        outcome
    }
}

/// All that a plan depends on.
#[derive(Clone, Copy)]
pub struct Sources<'s> {
    pub config: &'s Config,
    pub routine_blanks: &'s RoutineBlanks,
    pub lookups: &'s Lookups,
}

pub struct Planner<'p> {
    config: &'p Config,
    routine_blanks: &'p RoutineBlanks,
    lookups: &'p Lookups,
    state: SessionState,
    tables: Arc<MemorySchemaProvider>,
    building: ViewStack,
    /// Each statement as it was parsed, and the digest of each lookup table.
    read: Mutex<Vec<String>>,
}

impl<'p> Planner<'p> {
    pub fn new(base: &SessionState, Sources { config, routine_blanks, lookups }: Sources<'p>) -> Result<Self> {
        let (mut state, tables) = for_one_query(base, config, routine_blanks)?;
        let never_run = Arc::new(|_: &[_]| internal_err!("a plan that has it is refused"));
        state.register_udf(
            create_udf(PRICED_LATER, vec![DataType::Int64], DataType::Int64, Volatility::Immutable, never_run).into(),
        )?;
        Ok(Self {
            config,
            routine_blanks,
            lookups,
            state,
            tables,
            building: ViewStack::default(),
            read: Mutex::default(),
        })
    }

    pub async fn plan(self, kind: SqlKind, name: &str) -> Result<LiveView> {
        let plan = self.plan_file(kind, name).await?;
        check_size(&plan)?;
        let plan = mark_periods(plan)?;
        check_functions(&plan)?;
        let plan = self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?;
        let rules = self.state.optimizers().iter().filter(|rule| RULES.contains(&rule.name()));
        let plan = Optimizer::with_rules(rules.cloned().collect()).optimize(plan, &self.state, |_, _| {})?;
        let role = self.config.metric_id(name).filter(|_| kind == SqlKind::Metric).map_or(Role::View, Role::Metric);
        let chain = Chain::of(&plan, &self.state).await?;
        LiveView::new(name, kind.path(name), role, self.fingerprint(&plan), chain)
    }

    fn fingerprint(&self, plan: &LogicalPlan) -> i64 {
        let text = plan.display_indent().to_string();
        let has_prices = ["charge_nanos(", "price_nanos(", "provider_of("].iter().any(|call| text.contains(call));
        let prices = has_prices.then_some(&self.config.prices);
        let standards =
            text.contains("outcome_").then_some((self.config.harness.classes.low_score, self.routine_blanks));
        let versions = (PANE_VERSION, datafusion::DATAFUSION_VERSION, ARROW_VERSION);
        xxh3_64(json!([versions, *self.read.lock(), prices, standards]).to_string().as_bytes()).cast_signed()
    }

    async fn plan_file(&self, kind: SqlKind, name: &str) -> Result<LogicalPlan> {
        self.building.within(&kind.path(name), self.plan_sql(&self.config.sql_of(kind)[name], kind)).await
    }

    async fn plan_sql(&self, sql: &str, kind: SqlKind) -> Result<LogicalPlan> {
        if sql.len() + self.read.lock().iter().map(String::len).sum::<usize>() > MAX_SQL_BYTES {
            return plan_err!("its SQL is longer than {} KiB", MAX_SQL_BYTES >> 10);
        }
        let statement = match statement::parse(sql, &thresholds(self.config)) {
            Err(_) if sql.contains('$') => return plan_err!("it has a `$` parameter that changes with the time"),
            parsed => parsed?,
        };
        statement::check_read_only(&statement, Some(kind))?;
        self.read.lock().push(statement.to_string());
        for reference in self.state.resolve_table_references(&statement)? {
            let name = reference.table();
            if !self.tables.table_exist(name) {
                self.tables.register_table(name.to_owned(), Box::pin(self.table(name)).await?)?;
            }
        }
        self.state.statement_to_plan(statement).await
    }

    async fn table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let as_view = |plan| Ok(Arc::new(ViewTable::new(plan, None)) as _);
        let (stored, sql) = match name {
            "steps" => (FileKind::Records, STEPS.clone()),
            "sessions" => {
                let sql = include_str!("../../views/live_sessions.sql");
                (FileKind::SessionSummaries, sql.replace("{outcome}", &OUTCOME_COLUMNS.join(", ")))
            }
            _ if self.config.views.contains_key(name) => return as_view(self.plan_file(SqlKind::View, name).await?),
            _ if let Some(file) = self.config.tables.get(name) => {
                self.read.lock().push(file.digest());
                let rows = self.lookups.get(name, file)?;
                return Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?));
            }
            _ => {
                return plan_err!(
                    "it reads `{name}`, and a live view reads only steps, sessions, lookup tables and views"
                );
            }
        };
        // The stored form is there only for this plan, since SQL of the user's would see other rows in it.
        self.tables.register_table(stored.name().into(), Arc::new(EmptyTable::new(stored.schema())))?;
        let plan = self.plan_sql(&sql, SqlKind::View).await;
        self.tables.deregister_table(stored.name())?;
        as_view(plan?)
    }
}

fn check_size(plan: &LogicalPlan) -> Result<()> {
    fn depth(expr: &Expr) -> usize {
        let mut deepest = 0;
        _ = expr.apply_children(|child| {
            deepest = deepest.max(depth(child));
            Ok(TreeNodeRecursion::Continue)
        });
        deepest + 1
    }
    let mut nodes = 0;
    plan.apply_with_subqueries(|node| {
        nodes += 1;
        match nodes > MAX_NODES || node.expressions().iter().any(|expr| depth(expr) > MAX_EXPRESSION_DEPTH) {
            true => plan_err!("it is too large or too deeply nested"),
            false => Ok(TreeNodeRecursion::Continue),
        }
    })
    .map(drop)
}

fn check_functions(plan: &LogicalPlan) -> Result<()> {
    let check = |expr: &Expr| match expr {
        Expr::ScalarFunction(call) if call.name() == "now" => {
            plan_err!("it uses now() other than in a rolling period, such as `WHERE ts >= now() - INTERVAL '1 hour'`")
        }
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
            plan_err!("it calls {}(), whose result is not the same each time", call.name())
        }
        Expr::ScalarFunction(call) if UNBOUNDED_FUNCTIONS.contains(&call.name()) => {
            plan_err!("it calls {}(), whose result may be of any size", call.name())
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(check))).map(drop)
}
