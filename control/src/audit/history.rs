//! What a view, a monitor or a metric would have said in the past.

use std::collections::BTreeMap;

use rrsi_config::{Config, METRIC_TABLE_PREFIX, SqlKind};
use rrsi_decisions::alert::Severity;
use rrsi_decisions::query::{Answer, Query, QueryError, Snapshot, Sql};
use rrsi_judge::rollout::{Comparison, Measure, Moments, RolloutStatus};
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::row_cases::rows_of;
use crate::alerts::alerts_of;

/// So many of a view's rows are kept for each time.
const ROWS_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct ViewAtTime {
    pub at: Time,
    pub row_count: usize,
    pub rows: Vec<Map<String, Value>>,
}

/// One alert, from the first time that its row was there to the first that it was gone.
#[derive(Serialize)]
pub struct MonitorEpisode {
    pub subject: String,
    pub agent: Option<String>,
    pub severity: Severity,
    pub raised_at: Time,
    pub resolved_at: Option<Time>,
}

#[derive(Serialize)]
pub struct MetricInRollout {
    pub suggestion_id: String,
    pub status: RolloutStatus,
    /// `None` with too few sessions that have a value.
    pub comparison: Option<Comparison>,
    /// It is proven worse, and past its margin.
    pub would_roll_back: bool,
}

/// Steps count by their own time, so one that came late is seen as if it had not.
fn ask_at(
    kind: SqlKind,
    name: &str,
    config: &Config,
    latest: Snapshot,
    time: Time,
    sql: &mut impl Sql,
) -> Result<Answer, QueryError> {
    let answer = sql.ask(&Query { hides_future: true, ..rows_of(kind, name, config, latest.at(time)) });
    answer.map_err(|error| QueryError { problem: format!("at {time}: {}", error.problem), ..error })
}

pub fn backtest_view(
    name: &str,
    config: &Config,
    latest: Snapshot,
    times: impl Iterator<Item = Time>,
    sql: &mut impl Sql,
) -> Result<Vec<ViewAtTime>, QueryError> {
    let at_time = |at| {
        let rows = ask_at(SqlKind::View, name, config, latest, at, sql)?.rows;
        Ok(ViewAtTime { at, row_count: rows.len(), rows: rows.into_iter().take(ROWS_SHOWN).collect() })
    };
    times.map(at_time).collect()
}

pub fn backtest_monitor(
    name: &str,
    config: &Config,
    latest: Snapshot,
    times: impl Iterator<Item = Time>,
    sql: &mut impl Sql,
) -> Result<Vec<MonitorEpisode>, QueryError> {
    let mut episodes = Vec::<MonitorEpisode>::new();
    let mut open = BTreeMap::<String, usize>::new();
    for time in times {
        let alerts = alerts_of(name, ask_at(SqlKind::Monitor, name, config, latest, time, sql)?)?;
        open.extract_if(.., |key, _| !alerts.contains_key(key))
            .for_each(|(_, place)| episodes[place].resolved_at = Some(time));
        for (key, alert) in alerts {
            open.entry(key).or_insert_with(|| {
                let (subject, agent, severity) = (alert.subject, alert.agent, alert.severity);
                episodes.push(MonitorEpisode { subject, agent, severity, raised_at: time, resolved_at: None });
                episodes.len() - 1
            });
        }
    }
    Ok(episodes)
}

#[derive(Deserialize)]
struct ArmOfRollout {
    suggestion_id: String,
    status: RolloutStatus,
    agent: String,
    is_trial: bool,
    #[serde(flatten)]
    moments: Moments,
}

/// The arms of each rollout that began since then, compared by this metric. `empty_value` is that of a session with no row in it.
pub fn backtest_metric(
    name: &str,
    empty_value: Option<f64>,
    config: &Config,
    latest: Snapshot,
    since: Time,
    sql: &mut impl Sql,
) -> Result<Vec<MetricInRollout>, QueryError> {
    let text = include_str!("metric_in_rollouts.sql").replace("{metric}", &format!("\"{METRIC_TABLE_PREFIX}{name}\""));
    let arms: Vec<ArmOfRollout> =
        sql.ask(&Query::new(text, latest).with("empty_value", empty_value).with("since", since))?.into_rows()?;
    let judged = config.regularization.metrics.get(name);
    let compare = |arms: &[ArmOfRollout]| {
        let settings = config.regularization.rollout.of_agent(&arms[0].agent);
        let moments =
            |is_trial| arms.iter().find(|arm| arm.is_trial == is_trial).map(|arm| arm.moments).unwrap_or_default();
        let comparison = Measure::from_name(name).and_then(|measure| {
            Comparison::between(measure, moments(false), moments(true), settings.alpha.0, settings.min_sessions.get())
        });
        let comparison = comparison.map(|comparison| Comparison {
            better: judged.map(|judged| judged.better),
            margin: judged.map(|judged| judged.margin.0 * comparison.control_mean.abs()),
            ..comparison
        });
        let would_roll_back = comparison.is_some_and(|comparison| comparison.is_proven_harm());
        MetricInRollout {
            suggestion_id: arms[0].suggestion_id.clone(),
            status: arms[0].status,
            comparison,
            would_roll_back,
        }
    };
    Ok(arms.chunk_by(|a, b| a.suggestion_id == b.suggestion_id).map(compare).collect())
}
