//! Every table that SQL can name. A table is built only when a query needs it.

mod by_session;
mod candidate;
mod context;
mod day_calls;
mod declared;
mod drift;
mod findings;
mod given;
mod lessons;
mod narrowed;
mod own;
mod parquet;
mod planning;
mod running_sums;
mod settled_panes;

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::datasource::{MemTable, ViewTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlanBuilder, col, lit};
use rrsi_config::{Config, METRIC_TABLE_PREFIX};
use rrsi_decisions::query::Snapshot;
use rrsi_model::named_enum;
use rrsi_model::pane::window::HEALTH_PERIODS;
use rrsi_model::time::Time;
use rrsi_store::catalog::tables::TABLES;
use rrsi_store::columns::Columns;
use rrsi_store::files::FileKind;

use self::by_session::BySession;
use self::parquet::ParquetTable;
use self::running_sums::RunningSum;
use self::settled_panes::SettledPanes;
use crate::fault::external;
use crate::spend::{Dimension, spend_by};
use crate::statement::time_literal;
use crate::views::{STEPS, outcomes_where};

pub use self::context::QueryContext;
pub use self::parquet::HISTORY_URL;

static COST_LEDGER: LazyLock<String> = LazyLock::new(|| spend_by(Dimension::ALL, "true"));

static ALL_OUTCOMES: LazyLock<String> = LazyLock::new(|| outcomes_where("true"));

static VIEWS: LazyLock<[(&str, &str); 15]> = LazyLock::new(|| {
    [
        ("steps", &**STEPS),
        ("session_outcomes", &ALL_OUTCOMES),
        ("scores", include_str!("../../views/scores.sql")),
        ("rejected", include_str!("../../views/rejected.sql")),
        ("sessions", include_str!("../../views/sessions.sql")),
        ("signals", include_str!("../../views/signals.sql")),
        ("episodes", include_str!("../../views/episodes.sql")),
        ("corrections", include_str!("../../views/corrections.sql")),
        ("panes", include_str!("../../views/panes.sql")),
        ("tool_health", include_str!("../../views/tool_health.sql")),
        ("model_health", include_str!("../../views/model_health.sql")),
        ("cost_ledger", &COST_LEDGER),
        ("cost_per_success", include_str!("../../views/cost_per_success.sql")),
        ("load_by_minute", include_str!("../../views/load_by_minute.sql")),
        ("budgets", include_str!("../../views/budgets.sql")),
    ]
});

named_enum! {
    /// Tables that Rust fills.
    pub enum Computed {
        Drift = "drift",
        DayCalls = "day_calls",
        CallCounts = "call_counts",
        Findings = "findings",
        Comparisons = "comparisons",
        LastFindings = "last_findings",
        CostForecast = "cost_forecast",
        CostWhatIf = "cost_what_if",
        Capacity = "capacity",
        Providers = "providers",
        Lessons = "lessons",
        Periods = "periods",
        Prices = "prices",
        DeclaredModules = "declared_modules",
        DeclaredParameters = "declared_parameters",
        Suggestion = "suggestion",
        Changes = "changes",
    }
}

/// What a query runner keeps from one query to the next.
#[derive(Default)]
pub struct RunningSums {
    calls: RunningSum<day_calls::CallSums>,
    scores: RunningSum<drift::ScoreSums>,
    findings: RunningSum<rrsi_findings::Search>,
}

/// Listing the tables must not cost what computing them does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Rows,
    Columns,
}

pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    let views = VIEWS.iter().map(|(name, _)| *name);
    let computed = Computed::ALL.iter().map(|table| table.name());
    let journaled = TABLES.iter().map(|table| table.name);
    views.chain(computed).chain(journaled).chain(FileKind::ALL.iter().map(|kind| kind.name()))
}

pub fn is_built_in_table(name: &str) -> bool {
    built_in_names().any(|built_in| built_in == name)
}

pub fn names(context: &QueryContext<'_>) -> Vec<String> {
    let Config { tables, views, metrics, .. } = &**context.config;
    let metrics = metrics.keys().map(|name| format!("{METRIC_TABLE_PREFIX}{name}"));
    built_in_names().map(str::to_owned).chain(tables.keys().chain(views.keys()).cloned()).chain(metrics).collect()
}

pub async fn build(context: &QueryContext<'_>, name: &str, need: Need) -> Result<Option<Arc<dyn TableProvider>>> {
    let Some(rows) = context.query.given.get(name) else { return build_real(context, name, need).await };
    let real = build_real(context, name, Need::Columns).await?;
    in_memory(given::read(name, rows, real.map(|table| table.schema()), context.config.tables.contains_key(name))?)
}

fn in_memory(rows: RecordBatch) -> Result<Option<Arc<dyn TableProvider>>> {
    Ok(Some(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?)))
}

async fn build_real(context: &QueryContext<'_>, name: &str, need: Need) -> Result<Option<Arc<dyn TableProvider>>> {
    let snapshot = &context.query.snapshot;
    if name == "panes" && context.query.candidate.is_some() {
        return Ok(Some(Arc::new(SettledPanes::new(context).await?)));
    }
    if let Some(sessions) = context.query.sessions.as_ref().filter(|_| name == FileKind::Records.name()) {
        return narrowed::records(context, sessions).await.map(Some);
    }
    if let Some(sessions) = context.query.sessions.as_ref().filter(|_| name == "session_outcomes") {
        return Ok(Some(Arc::new(ViewTable::new(
            context.plan(&outcomes_where(&narrowed::condition(sessions, context.query.sessions_since)), &[]).await?,
            None,
        ))));
    }
    if let Some((_, sql)) = VIEWS.iter().find(|(view, _)| *view == name) {
        let plan = context.plan(sql, &[]).await?;
        if ["sessions", "episodes"].contains(&name) && context.query.sees_all_history() {
            return Ok(Some(Arc::new(BySession::new(context, plan).await?)));
        }
        return Ok(Some(Arc::new(ViewTable::new(plan, Some((*sql).to_owned())))));
    }
    if let Some(kind) = FileKind::from_name(name) {
        let files = context.catalog.manifest().files(kind, snapshot.commit).map_err(external)?;
        let has_later_rows = files.iter().any(|file| file.last_commit > snapshot.commit);
        let table = Arc::new(ParquetTable::new(context, kind, files)?);
        if !has_later_rows && !context.query.hides_future {
            return Ok(Some(table));
        }
        let mut is_seen = col("commit_id").lt_eq(lit(snapshot.commit));
        if context.query.hides_future {
            is_seen = is_seen.and(col(kind.time_column()).lt_eq(time_literal(snapshot.now)));
        }
        let scan = LogicalPlanBuilder::scan(name, provider_as_source(table), None)?;
        return Ok(Some(Arc::new(ViewTable::new(scan.filter(is_seen)?.build()?, None))));
    }
    let rows = if let Some(table) = Computed::from_name(name) {
        compute(context, table, need).await?
    } else if let Some(table) = TABLES.iter().find(|table| table.name == name) {
        let before_all = Snapshot { journal: -1, commit: -1, ..*snapshot };
        context
            .catalog
            .read_table(table, if need == Need::Columns { &before_all } else { snapshot })
            .map_err(external)?
    } else if let Some(file) = context.config.tables.get(name) {
        context.lookups.get(name, file)?
    } else {
        return own::build(context, name, need).await;
    };
    in_memory(rows)
}

async fn compute(context: &QueryContext<'_>, table: Computed, need: Need) -> Result<RecordBatch> {
    let candidates = context.query.candidate.as_slice();
    Ok(match table {
        Computed::Drift if need == Need::Columns => drift::encode(&[]),
        Computed::Drift => drift::encode(&drift::assess_all(context).await?),
        Computed::DayCalls if need == Need::Columns => day_calls::encode(&Default::default(), Time::default()),
        Computed::DayCalls => day_calls::read(context, day_calls::encode).await?,
        Computed::CallCounts if need == Need::Columns => day_calls::encode_counts(&Default::default(), Time::default()),
        Computed::CallCounts => day_calls::read(context, day_calls::encode_counts).await?,
        Computed::Findings if need == Need::Columns => findings::encode(&[]),
        Computed::Findings => findings::encode(&findings::find_all(context).await?),
        Computed::Comparisons if need == Need::Columns => findings::encode_variants(&[]),
        Computed::Comparisons => findings::encode_variants(&findings::compare_all(context).await?),
        Computed::LastFindings => findings::encode_last(context.catalog.mailbox().last_findings().map_err(external)?)?,
        Computed::CostForecast if need == Need::Columns => planning::encode_forecasts(&[]),
        Computed::CostForecast => planning::encode_forecasts(&planning::forecasts(context).await?),
        Computed::CostWhatIf if need == Need::Columns => planning::encode_what_ifs(&[]),
        Computed::CostWhatIf => planning::encode_what_ifs(&planning::what_ifs(context).await?),
        Computed::Capacity if need == Need::Columns => planning::encode_capacity(&[]),
        Computed::Capacity => planning::encode_capacity(&planning::capacity(context).await?),
        Computed::Providers => declared::providers(&context.config.prices),
        Computed::Lessons => lessons::encode(&rrsi_memory::lesson::all(&context.catalog).map_err(external)?),
        Computed::Periods => periods(context.query.snapshot.now),
        Computed::Prices => declared::prices(&context.config.prices),
        Computed::DeclaredModules => declared::modules(&context.config.tasks),
        Computed::DeclaredParameters => declared::parameters(&context.config.tasks),
        Computed::Suggestion => candidate::suggestion(candidates),
        Computed::Changes => candidate::changes(candidates.first().map_or(&[], |candidate| &candidate.changes)),
    })
}

fn periods(clock: Time) -> RecordBatch {
    Columns::of(&HEALTH_PERIODS)
        .text("period", |period| period.name())
        .time("since", |period| period.range(clock).since)
        .time("until", |period| period.range(clock).until)
        .finish()
}
