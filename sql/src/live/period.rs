//! The rolling period of a live view: `WHERE ts >= now() - INTERVAL '1 hour'`.
//!
//! Rows leave it a slice at a time, so its start is rounded down to a slice. A query of the view rounds it alike.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, Volatility, cast, create_udf, lit};
use rrsi_model::time::{DAY, Time};
use rrsi_store::columns::TIME_ZONE;

use crate::statement::time_literal;

/// Stands for the condition while the plan is optimized, which would otherwise put the time of planning in it.
pub const MARKER: &str = "is_in_rolling_period";
const SLICES_PER_PERIOD: u32 = 60;
const SLICE_SECONDS: [u64; 12] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21_600];

#[derive(Clone, Copy, Debug)]
pub struct RollingPeriod(Duration);

impl RollingPeriod {
    fn slice(self) -> Duration {
        let fitting =
            SLICE_SECONDS.into_iter().map(Duration::from_secs).rfind(|slice| *slice * SLICES_PER_PERIOD <= self.0);
        fitting.unwrap_or(Duration::from_secs(1))
    }

    /// No row is in it for longer.
    pub fn reach(self) -> Duration {
        self.0 + self.slice()
    }

    /// A row of this time counts while the clock is before that.
    pub fn expiry_of(self, time: Time) -> Time {
        time.floor(self.slice()) + self.reach()
    }

    fn start_at(self, now: Time) -> Time {
        (now - self.0).floor(self.slice())
    }

    /// The time that a marked condition is about, and its period.
    pub fn of_marker(condition: &Expr) -> Option<(&Expr, Self)> {
        match condition {
            Expr::Alias(alias) => Self::of_marker(&alias.expr),
            Expr::ScalarFunction(call) if call.name() == MARKER => match &call.args[..] {
                [time, Expr::Literal(ScalarValue::UInt64(Some(micros)), _)] => {
                    Some((time, Self(Duration::from_micros(*micros))))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Likewise for a condition as the user wrote it.
    fn of_condition(condition: &Expr) -> Option<(&Expr, Self)> {
        let (time, start) = match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Gt | Operator::GtEq, right }) => (left, right),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Lt | Operator::LtEq, right }) => (right, left),
            _ => return None,
        };
        let Expr::BinaryExpr(BinaryExpr { left: now, op: Operator::Minus, right: length }) = &**start else {
            return None;
        };
        let is_now = matches!(now.clone().unalias(), Expr::ScalarFunction(call) if call.name() == "now");
        let ScalarValue::IntervalMonthDayNano(Some(length)) = length.as_literal()? else { return None };
        let days = DAY * u32::try_from(length.days).ok()?;
        let rest = Duration::from_nanos(length.nanoseconds.try_into().ok()?);
        (is_now && length.months == 0).then_some((time, Self(days + rest)))
    }
}

fn replace_periods(plan: LogicalPlan, by: impl Fn(&Expr, RollingPeriod) -> Expr) -> Result<LogicalPlan> {
    let replace = |node: LogicalPlan| {
        let LogicalPlan::Filter(filter) = &node else { return Ok(Transformed::no(node)) };
        let conditions = split_conjunction(&filter.predicate).into_iter().map(|condition| {
            RollingPeriod::of_condition(condition).map_or_else(|| condition.clone(), |(time, period)| by(time, period))
        });
        let predicate = conjunction(conditions).unwrap_or(lit(true));
        Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(predicate, Arc::clone(&filter.input))?)))
    };
    Ok(plan.transform_up(replace)?.data)
}

pub fn mark_periods(plan: LogicalPlan) -> Result<LogicalPlan> {
    let time = DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into()));
    let never_run = Arc::new(|_: &[_]| internal_err!("a rolling period is taken out of its plan"));
    let marker =
        create_udf(MARKER, vec![time.clone(), DataType::UInt64], DataType::Boolean, Volatility::Immutable, never_run);
    replace_periods(plan, |of, period| {
        marker.call(vec![cast(of.clone(), time.clone()), lit(period.0.as_micros() as u64)])
    })
}

/// The plan of a live view, for a query at this time.
pub fn at_time(plan: LogicalPlan, now: Time) -> Result<LogicalPlan> {
    replace_periods(plan, |time, period| time.clone().gt_eq(time_literal(period.start_at(now))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_expires_just_when_the_start_of_the_period_passes_it() {
        for seconds in [1, 90, 300, 3599, 86_400, 7 * 86_400] {
            let period = RollingPeriod(Duration::from_secs(seconds));
            let time = Time(1_790_000_123_456_789);
            let expiry = period.expiry_of(time);
            assert!(period.start_at(Time(expiry.0 - 1)) <= time && time < period.start_at(expiry), "{seconds}");
        }
    }
}
