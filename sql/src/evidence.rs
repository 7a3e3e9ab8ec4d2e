//! Streams the records of a rollout's stretch into its evidence.

use std::time::Duration;

use datafusion::arrow::array::{
    Array, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use datafusion::common::Result;
use futures::TryStreamExt;
use rrsi_model::record::{Arrival, FailureClass};
use rrsi_model::rollout::{Evidence, Gathering, Observation, Rollout, Settled};
use rrsi_model::time::Time;
use rrsi_store::columns::column;

use crate::engine::{Scope, external};
use crate::statement::Literal;

/// How far an agent's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

/// Scores, and steps that repeat no label, have the default agent.
const RECORDS: &str = "
    SELECT session_id, step_id, agent, capability, config_version, tool, input, ts, ts_source IS NULL AS is_timed,
           duration_ms, errored, failure_class, eval_score, arrival, commit_id,
           CAST(coalesce(CAST(reported_nanos AS DECIMAL(38, 0)), price_nanos(
               ts, model, tool, 1, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, input_tokens
           )) AS DOUBLE) / 1e9 AS cost_usd,
           coalesce(input_tokens > 0 OR output_tokens > 0, false) AS has_tokens
    FROM records
    WHERE ts >= $since AND agent IN ($agent, 'default')";

pub async fn gather(scope: &Scope<'_>, rollout: &Rollout) -> Result<Evidence> {
    let (settings, now) = (&scope.config.regularization.rollout, scope.query.snapshot.wall_now);
    // A session that was going on when the stretch began has a step within its settling time.
    let since = rollout.stretch.since - settings.settle() - CLOCK_SKEW;
    let literals = [("since", Literal::Time(since)), ("agent", Literal::Json(rollout.agent.as_str().into()))];
    let (mut batches, mut gathering) =
        (scope.execute(&scope.plan(RECORDS, &literals).await?).await?, Gathering::new(rollout));
    while let Some(batch) = batches.try_next().await? {
        observe(&batch, &mut gathering).map_err(external)?;
    }
    let trusted = scope.catalog.trusted_scores(&rollout.agent, since, scope.config.regularization.evaluator.min_auc.0);
    trusted.map_err(external)?.iter().for_each(|(session_id, score)| gathering.add_model_score(session_id, *score));
    let last_commit_by = |age| scope.catalog.last_commit_by(now - age).map_err(external);
    let (quiet_since, begun_by) = (last_commit_by(settings.settle())?, last_commit_by(settings.max_session())?);
    Ok(gathering.finish(Settled { quiet_since, begun_by }))
}

fn observe(batch: &RecordBatch, gathering: &mut Gathering<'_>) -> rrsi_store::Result<()> {
    let (texts, integers) = (|name| column::<StringArray>(batch, name), |name| column::<Int64Array>(batch, name));
    let (numbers, flags) = (|name| column::<Float64Array>(batch, name), |name| column::<BooleanArray>(batch, name));
    let (session_id, agent, capability) = (texts("session_id")?, texts("agent")?, texts("capability")?);
    let (version, tool, input, class) =
        (texts("config_version")?, texts("tool")?, texts("input")?, texts("failure_class")?);
    let (step_id, arrival, commit) = (integers("step_id")?, integers("arrival")?, integers("commit_id")?);
    let (duration_ms, eval_score, cost_usd) = (numbers("duration_ms")?, numbers("eval_score")?, numbers("cost_usd")?);
    let (is_timed, errored, has_tokens) = (flags("is_timed")?, flags("errored")?, flags("has_tokens")?);
    let ts: &TimestampMicrosecondArray = column(batch, "ts")?;
    for row in 0..batch.num_rows() {
        let [config_version, tool, input, class] =
            [version, tool, input, class].map(|texts| texts.is_valid(row).then(|| texts.value(row)));
        let [duration_ms, eval_score, cost_usd] =
            [duration_ms, eval_score, cost_usd].map(|numbers| numbers.is_valid(row).then(|| numbers.value(row)));
        gathering.add(&Observation {
            session_id: session_id.value(row),
            step_id: step_id.is_valid(row).then(|| step_id.value(row)),
            agent: agent.value(row),
            capability: capability.value(row),
            config_version,
            tool,
            input,
            ts: Time(ts.value(row)),
            is_timed: is_timed.value(row),
            duration_ms,
            errored: errored.value(row),
            failure_class: class.and_then(FailureClass::from_name).unwrap_or(FailureClass::Ok),
            eval_score,
            cost_usd,
            has_tokens: has_tokens.value(row),
            arrival: Arrival(arrival.value(row)),
            commit: commit.value(row),
        });
    }
    Ok(())
}
