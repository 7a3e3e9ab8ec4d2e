//! How many steps of each failure class took how long.

use std::sync::LazyLock;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Sparse;
use super::window::Period;
use crate::Label;
use crate::record::{FailureClass, StepKind};
use crate::time::Time;

/// The width of a pane that the 1-minute and 5-minute windows may still need.
pub const FINE: Duration = Duration::from_secs(10);
/// The width of any older pane.
pub const COARSE: Duration = Duration::from_mins(10);

pub const MAX_DURATION_MS: f64 = 1e12;

/// Two significant digits: a bucket's middle is within 0.4% of all that it holds.
static BUCKETS: LazyLock<Histogram<u8>> = LazyLock::new(|| Histogram::new(2).expect("two digits are in range"));

/// A bucket of an HDR histogram of microseconds, named by its lowest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bucket(u64);

impl Bucket {
    #[inline]
    pub fn of(milliseconds: f64) -> Self {
        Self(BUCKETS.lowest_equivalent((milliseconds * 1000.0 + 0.5) as u64))
    }

    pub fn middle_ms(self) -> f64 {
        BUCKETS.median_equivalent(self.0) as f64 / 1000.0
    }

    pub fn highest_ms(self) -> f64 {
        BUCKETS.highest_equivalent(self.0) as f64 / 1000.0
    }
}

/// The nearest-rank percentile of counts that are sorted by value.
pub fn nearest_rank<T: Copy>(counts: impl Iterator<Item = (T, i64)> + Clone, fraction: f64) -> Option<T> {
    let total: i64 = counts.clone().map(|(_, count)| count).sum();
    // In integers, because 0.07 × 100 is just over 7 in floats, and would round up to 8.
    let billionths = (fraction * 1e9).round() as u128;
    let rank = (u128::try_from(total).ok()? * billionths).div_ceil(1_000_000_000).max(1) as i64;
    let mut seen = 0;
    counts.into_iter().find_map(|(value, count)| {
        seen += count;
        (seen >= rank).then_some(value)
    })
}

/// A failure class, whether the step is outside production, and a duration bucket, in one integer that sorts by duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cell(u64);

impl Cell {
    const NON_PRODUCTION: u64 = 1 << 4;
    const BUCKET_SHIFT: u32 = 5;

    #[inline]
    pub fn new(class: FailureClass, non_production: bool, duration_ms: Option<f64>) -> Self {
        let bucket = duration_ms.map_or(0, |duration| Bucket::of(duration).0 + 1);
        Self(bucket << Self::BUCKET_SHIFT | if non_production { Self::NON_PRODUCTION } else { 0 } | class as u64)
    }

    pub fn class(self) -> FailureClass {
        FailureClass::ALL[(self.0 % Self::NON_PRODUCTION) as usize]
    }

    pub fn non_production(self) -> bool {
        self.0 & Self::NON_PRODUCTION != 0
    }

    pub fn bucket(self) -> Option<Bucket> {
        (self.0 >> Self::BUCKET_SHIFT).checked_sub(1).map(Bucket)
    }
}

pub type Calls = Sparse<Cell, i64>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallKey {
    pub agent: Label,
    /// Absent for steps that call no tool.
    pub tool: Option<Label>,
    /// Only of model calls.
    pub model: Option<Label>,
}

impl CallKey {
    pub fn kind(&self) -> StepKind {
        match (&self.tool, &self.model) {
            (Some(_), _) => StepKind::Tool,
            (_, Some(_)) => StepKind::Model,
            _ => StepKind::Agent,
        }
    }

    /// The columns that name its row in `tool_health` or `model_health`.
    pub fn in_period(&self, period: Period) -> Value {
        json!({"agent": self.agent, self.kind().name(): self.callee(), "period": period})
    }

    /// The tool or the model.
    pub fn callee(&self) -> &str {
        self.tool.as_deref().or(self.model.as_deref()).unwrap_or_default()
    }
}

/// Where the pane for `ts` starts. The clock never goes back, so a step that has left the
/// 5-minute window will never be in it again.
#[inline]
pub fn pane_start(ts: Time, clock: Time) -> Time {
    if ts >= clock - Period::FiveMinutes.length() { ts.floor(FINE) } else { ts.floor(COARSE) }
}

/// The figures of one row of `tool_health` or `model_health`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub steps: i64,
    pub failed_calls: i64,
    /// Failed calls that gave no result at all, timeouts included.
    pub errors: i64,
    pub timeouts: i64,
    pub tool_errors: i64,
    pub empty_outputs: i64,
    pub model_errors: i64,
    pub truncated: i64,
    pub low_scores: i64,
    pub slow: i64,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

impl Health {
    pub fn counts(&self) -> [(&'static str, i64); 10] {
        [
            ("steps", self.steps),
            ("failed_calls", self.failed_calls),
            ("errors", self.errors),
            ("timeouts", self.timeouts),
            ("tool_errors", self.tool_errors),
            ("empty_outputs", self.empty_outputs),
            ("model_errors", self.model_errors),
            ("truncated", self.truncated),
            ("low_scores", self.low_scores),
            ("slow", self.slow),
        ]
    }

    pub fn percentiles(&self) -> [(&'static str, Option<f64>); 3] {
        [("p50_ms", self.p50_ms), ("p95_ms", self.p95_ms), ("p99_ms", self.p99_ms)]
    }

    /// With the columns of the table that has this key.
    pub fn row(&self, key: &CallKey, period: Period) -> Value {
        let mut row = key.in_period(period);
        let counts: &[_] = match key.kind() {
            StepKind::Model => &[
                ("calls", self.steps),
                ("errors", self.errors),
                ("timeouts", self.timeouts),
                ("truncated", self.truncated),
            ],
            _ => &[
                ("steps", self.steps),
                ("timeouts", self.timeouts),
                ("tool_errors", self.tool_errors),
                ("empty_outputs", self.empty_outputs),
                ("low_scores", self.low_scores),
                ("slow", self.slow),
            ],
        };
        counts.iter().for_each(|(column, count)| row[column] = json!(count));
        for (column, ms) in self.percentiles() {
            row[column] = json!(ms);
        }
        row
    }

    pub fn of(calls: &Calls) -> Self {
        let mut by_class = [0; FailureClass::ALL.len()];
        for (cell, count) in calls.entries() {
            by_class[cell.class() as usize] += count;
        }
        let count_of = |is_meant: fn(FailureClass) -> bool| {
            FailureClass::ALL.iter().filter(|class| is_meant(**class)).map(|class| by_class[*class as usize]).sum()
        };
        let timed = calls.entries().iter().filter_map(|(cell, count)| Some((cell.bucket()?, *count)));
        let percentile = |fraction| nearest_rank(timed.clone(), fraction).map(Bucket::middle_ms);
        Self {
            steps: by_class.iter().sum(),
            failed_calls: count_of(FailureClass::is_failed_call),
            errors: count_of(FailureClass::is_error),
            timeouts: by_class[FailureClass::Timeout as usize],
            tool_errors: by_class[FailureClass::ToolError as usize],
            empty_outputs: by_class[FailureClass::EmptyOutput as usize],
            model_errors: by_class[FailureClass::ModelError as usize],
            truncated: by_class[FailureClass::Truncated as usize],
            low_scores: by_class[FailureClass::ScoreLow as usize],
            slow: by_class[FailureClass::Slow as usize],
            p50_ms: percentile(0.5),
            p95_ms: percentile(0.95),
            p99_ms: percentile(0.99),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_close_to_what_it_holds_and_holds_its_own_middle() {
        let mut duration = 0.0001;
        while duration < 1e12 {
            let bucket = Bucket::of(duration);
            assert!((bucket.middle_ms() - duration).abs() <= (0.01 * duration).max(0.001));
            assert_eq!(Bucket::of(bucket.middle_ms()), bucket, "{duration}");
            duration *= 1.003;
        }
    }

    #[test]
    fn ranks_are_exact() {
        let rank = |fraction| nearest_rank((1..=100).map(|value| (value, 1)), fraction);
        assert_eq!([0.0, 0.07, 0.95, 0.951, 1.0].map(rank), [1, 7, 95, 96, 100].map(Some));
        assert_eq!(nearest_rank([(1, 0)].into_iter(), 0.5), None);
    }
}
