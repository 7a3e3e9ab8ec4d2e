//! Turns an optimized plan into stages, or says why it is outside the subset.

use std::time::Duration;

use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, NullEquality, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{self, Expr, ExprSchemable, Filter, Join, LogicalPlan, Projection, TableScan};
use datafusion::physical_plan::collect;
use rrsi_operators::own_views::Input;
use rrsi_store::files::FileKind;

use super::aggregate::Aggregate;
use super::batches::{Expression, nullable};
use super::join::{JoinKind, LookupJoin};
use super::period::{MARKER, RollingPeriod};
use super::row_wise::RowWise;
use super::stage::Stage;

/// Stands in for the cost of a session.
pub const PRICED_LATER: &str = "priced_later";

/// A plan up to some node.
pub struct Chain {
    pub input: Input,
    /// The stored columns that it reads.
    pub stored: SchemaRef,
    pub is_rolling: bool,
    pub reach: Option<Duration>,
    pub stages: Vec<Stage>,
    /// The operators since the last stage.
    pub rest: Vec<RowWise>,
    pub schema: SchemaRef,
    /// For each column, which key of the last stage it is, if it is just that.
    pub key_of_column: Vec<Option<usize>>,
    /// Whether the first stage is grouped by the session and nothing else.
    pub is_by_session: bool,
}

fn stored_kind(scan: &TableScan) -> Option<(FileKind, Input)> {
    let kinds = [(FileKind::Records, Input::Records), (FileKind::SessionSummaries, Input::Summaries)];
    kinds.into_iter().find(|(kind, _)| kind.name() == scan.table_name.table())
}

fn reads_history(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|node| Ok(matches!(node, LogicalPlan::TableScan(scan) if stored_kind(scan).is_some())))
}

fn calls(expr: &Expr, function: &str) -> Result<bool> {
    expr.exists(|part| Ok(matches!(part, Expr::ScalarFunction(call) if call.name() == function)))
}

fn physical(expr: &Expr, input: &DFSchema, state: &SessionState) -> Result<Expression> {
    if calls(expr, MARKER)? {
        plan_err!("its rolling period is not a condition on the steps or sessions that it groups")
    } else if calls(expr, PRICED_LATER)? {
        plan_err!("it reads the cost of sessions, which a corrected price changes; sum cost_usd over steps instead")
    } else if expr.exists(|part| Ok(matches!(part, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_))))? {
        plan_err!("it has a subquery in an expression; join a lookup table instead")
    } else {
        state.create_physical_expr(expr.clone(), input)
    }
}

fn refuse<T>(node: &LogicalPlan) -> Result<T> {
    let what = match node {
        LogicalPlan::Limit(_) => "LIMIT",
        LogicalPlan::Sort(_) => "ORDER BY with LIMIT",
        LogicalPlan::Window(_) => "a window function",
        LogicalPlan::Union(_) => "UNION",
        LogicalPlan::Distinct(_) => "DISTINCT ON",
        LogicalPlan::Unnest(_) => "unnest",
        LogicalPlan::RecursiveQuery(_) => "a recursive query",
        LogicalPlan::Join(_) => "a join of lookup tables to each other",
        _ => return plan_err!("it has {}", node.display()),
    };
    plan_err!("it has {what}; leave that to the queries that read it")
}

impl Chain {
    pub async fn of(plan: &LogicalPlan, state: &SessionState) -> Result<Self> {
        if !reads_history(plan)? {
            return plan_err!("it reads neither steps nor sessions");
        }
        let chain = match plan {
            LogicalPlan::TableScan(scan) => Self::of_scan(scan),
            LogicalPlan::Join(join) => Box::pin(Self::of_join(join, state)).await?,
            LogicalPlan::SubqueryAlias(alias) => Box::pin(Self::of(&alias.input, state)).await?,
            // A table has no order.
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => Box::pin(Self::of(&sort.input, state)).await?,
            LogicalPlan::Filter(filter) => Box::pin(Self::of(&filter.input, state)).await?.filter(filter, state)?,
            LogicalPlan::Projection(projection) => {
                Box::pin(Self::of(&projection.input, state)).await?.project(projection, state)?
            }
            LogicalPlan::Aggregate(aggregate) => {
                Box::pin(Self::of(&aggregate.input, state)).await?.group(aggregate, state)?
            }
            other => return refuse(other),
        };
        Ok(Self { schema: nullable(plan.schema()), ..chain })
    }

    fn of_scan(scan: &TableScan) -> Self {
        let stored = nullable(&scan.projected_schema);
        Self {
            input: stored_kind(scan).map_or(Input::Records, |(_, input)| input),
            key_of_column: vec![None; stored.fields().len()],
            schema: stored.clone(),
            stored,
            is_rolling: false,
            reach: None,
            stages: Vec::new(),
            rest: Vec::new(),
            is_by_session: false,
        }
    }

    fn filter(mut self, Filter { predicate, input, .. }: &Filter, state: &SessionState) -> Result<Self> {
        let mut conditions = split_conjunction(predicate);
        let can_roll = self.stages.is_empty() && !self.is_rolling;
        let marked = conditions.iter().position(|condition| can_roll && RollingPeriod::of_marker(condition).is_some());
        let period = marked.and_then(|place| RollingPeriod::of_marker(conditions.remove(place)));
        if let Some(condition) = conjunction(conditions.into_iter().cloned()) {
            self.rest.push(RowWise::Filter(physical(&condition, input.schema(), state)?));
        }
        if let Some((time, period)) = period {
            let column = if let Expr::Cast(cast) = time { cast.expr.try_as_col() } else { time.try_as_col() };
            let stored_time = if let LogicalPlan::TableScan(scan) = &**input { stored_kind(scan) } else { None };
            let is_stored_time =
                column.zip(stored_time).is_some_and(|(column, (kind, _))| column.name == kind.time_column());
            self.rest.push(RowWise::Expire(physical(time, input.schema(), state)?, period));
            self.is_rolling = true;
            self.reach = is_stored_time.then(|| period.reach());
        }
        Ok(self)
    }

    fn project(mut self, Projection { expr, input, schema, .. }: &Projection, state: &SessionState) -> Result<Self> {
        let key_of = |expr: &Expr| {
            let column = expr.clone().unalias_nested().data;
            self.key_of_column[input.schema().maybe_index_of_column(column.try_as_col()?)?]
        };
        self.key_of_column = expr.iter().map(key_of).collect();
        let columns = expr.iter().map(|expr| physical(expr, input.schema(), state)).collect::<Result<_>>()?;
        self.rest.push(RowWise::Project(columns, nullable(schema)));
        Ok(self)
    }

    fn group(mut self, plan: &logical_expr::Aggregate, state: &SessionState) -> Result<Self> {
        let logical_expr::Aggregate { input, group_expr, aggr_expr, schema, .. } = plan;
        if group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
            return plan_err!("it has GROUPING SETS, ROLLUP or CUBE; make a view of each grouping");
        }
        let schema = nullable(schema);
        let (key_fields, results) = schema.fields().split_at(group_expr.len());
        let typed = |expr: &Expr| Ok((physical(expr, input.schema(), state)?, expr.get_type(input.schema())?));
        let has_retractions = self.input == Input::Summaries || !self.stages.is_empty();
        let aggregates = aggr_expr
            .iter()
            .zip(results)
            .map(|(call, result)| Aggregate::new(call, result.data_type(), has_retractions, typed));
        if let Some(key) = key_fields.iter().find(|key| matches!(key.data_type(), DataType::Union(..))) {
            return plan_err!("it groups by `{}`, which may be any JSON value; use ->> for its text", key.name());
        }
        if self.stages.is_empty() {
            self.is_by_session = matches!(&group_expr[..], [Expr::Column(column)] if column.name == "session_id");
        }
        self.key_of_column =
            (0..schema.fields().len()).map(|column| (column < group_expr.len()).then_some(column)).collect();
        self.stages.push(Stage {
            before: std::mem::take(&mut self.rest),
            keys: group_expr.iter().map(|key| physical(key, input.schema(), state)).collect::<Result<_>>()?,
            key_converter: RowConverter::new(
                key_fields.iter().map(|key| SortField::new(key.data_type().clone())).collect(),
            )?,
            aggregates: aggregates.collect::<Result<_>>()?,
            schema: schema.clone(),
        });
        Ok(self)
    }

    async fn of_join(join: &Join, state: &SessionState) -> Result<Self> {
        let is_lookup_first = !reads_history(&join.left)?;
        let (stream, lookup) = if is_lookup_first { (&join.right, &join.left) } else { (&join.left, &join.right) };
        let kind = match (join.join_type, is_lookup_first) {
            _ if reads_history(lookup)? => {
                return plan_err!("both sides of a join change, and one must be a lookup table");
            }
            _ if join.on.is_empty() || join.null_equality != NullEquality::NullEqualsNothing => {
                return plan_err!("it has a join with no `=` between its sides");
            }
            (JoinType::Inner, _) => JoinKind::Inner,
            _ if join.filter.is_some() => return plan_err!("it has an outer join or a subquery on more than `=`"),
            (JoinType::Left, false) | (JoinType::Right, true) => JoinKind::Outer,
            (JoinType::LeftSemi, false) | (JoinType::RightSemi, true) => JoinKind::Semi,
            (other, _) => {
                return plan_err!("it has a {other} join; use JOIN, or LEFT JOIN with the lookup table second");
            }
        };
        let mut chain = Self::of(stream, state).await?;
        let keys = join.on.iter().map(|(left, right)| {
            let (ours, theirs) = if is_lookup_first { (right, left) } else { (left, right) };
            Ok((physical(ours, stream.schema(), state)?, physical(theirs, lookup.schema(), state)?))
        });
        let keys = keys.collect::<Result<_>>()?;
        let joined =
            LookupJoin::new(kind, is_lookup_first, keys, read_lookup(lookup, state).await?, nullable(&join.schema))?;
        chain.key_of_column.splice(0..0, vec![None; joined.columns_before()]);
        chain.key_of_column.resize(join.schema.fields().len(), None);
        chain.rest.push(RowWise::Join(Box::new(joined)));
        if let Some(condition) = &join.filter {
            chain.rest.push(RowWise::Filter(physical(condition, &join.schema, state)?));
        }
        Ok(chain)
    }
}

/// Only what cannot have more rows than its table.
async fn read_lookup(plan: &LogicalPlan, state: &SessionState) -> Result<datafusion::arrow::array::RecordBatch> {
    plan.apply(|node| match node {
        LogicalPlan::Filter(filter) if calls(&filter.predicate, MARKER)? => {
            plan_err!("its rolling period is on a lookup table")
        }
        LogicalPlan::TableScan(_)
        | LogicalPlan::Values(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Aggregate(_) => Ok(TreeNodeRecursion::Continue),
        other => refuse(other),
    })?;
    let physical = state.create_physical_plan(plan).await?;
    let schema = physical.schema();
    Ok(concat_batches(&schema, &collect(physical, state.task_ctx()).await?)?)
}
