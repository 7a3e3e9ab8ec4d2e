//! The summary of each session that a commit has a record of. A later row includes every earlier one.
//!
//! `state` is what the dataflow needs to go on with the session. The columns from `started_at` on repeat what
//! follows from it, for queries.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::types::{Float64Type, Int64Type};
use rrsi_model::Label;
use rrsi_model::record::{Arrival, DEFAULT_LABEL};
use rrsi_model::session::{Attempts, Ending, LABELS, Score, Session, SessionOutcome, Trail, session_hash};

use super::packed::{pack, unpack};
use super::table::Rows;
use crate::Result;
use crate::columns::{Cells, texts, values};

pub(crate) const HASH_COLUMN: &str = "session_hash";
/// The step that gave each of [`LABELS`].
const LABEL_STEPS: [&str; LABELS.len()] = [
    "agent_step",
    "capability_step",
    "model_step",
    "tenant_step",
    "config_version_step",
    "environment_step",
    "release_step",
    "user_step",
];

pub fn encode(rows: &mut Rows, sessions: &[(Label, Arc<Session>)], commit: i64) {
    let attempts = |trail: &Trail| if trail.is_uneventful() { Attempts::default() } else { trail.attempts(None) };
    let sessions =
        Vec::from_iter(sessions.iter().map(|(id, session)| (id.as_str(), &**session, attempts(&session.state.trail))));
    let mut columns = rows.append(&sessions);
    columns.text("session_id", |(id, ..)| *id).integer(HASH_COLUMN, |(id, ..)| session_hash(id) as i64);
    for (place, field) in LABELS.iter().enumerate() {
        columns
            .label(field.name(), |(_, session, _)| session.labels[place].as_ref().map(|(_, label)| label.as_str()))
            .integer(LABEL_STEPS[place], |(_, session, _)| session.labels[place].as_ref().map(|(step_id, _)| *step_id));
    }
    columns
        .time("ended_at", |(_, session, _)| session.ended_at)
        .number("score", |(_, session, _)| session.score.map(|score| score.value))
        .integer("score_step", |(_, session, _)| session.score.and_then(|score| score.step_id))
        .time("score_ts", |(_, session, _)| session.score.map(|score| score.ts))
        .integer("score_arrival", |(_, session, _)| session.score.map(|score| score.arrival.0))
        .bytes("state", |(_, session, _), bytes| pack(&session.state, bytes))
        .time("started_at", |(_, session, _)| session.state.started_at)
        .flag("non_production", |(_, session, _)| session.state.non_production.then_some(true))
        .label("answering_model", |(_, session, _)| {
            session.state.answering_model.as_ref().map(|(_, model)| model.as_str())
        })
        .flag("mixed_versions", |(_, session, _)| session.state.has_mixed_versions.then_some(true))
        .integer("steps", |(_, session, _)| session.state.steps)
        .integer("failures", |(_, session, _)| session.state.failures)
        .integer("input_tokens", |(_, session, _)| session.state.input_tokens)
        .integer("cache_read_tokens", |(_, session, _)| session.state.cache_read_tokens)
        .integer("cache_write_tokens", |(_, session, _)| session.state.cache_write_tokens)
        .integer("output_tokens", |(_, session, _)| session.state.output_tokens)
        .integer("signals", |(_, session, _)| session.state.signals)
        .integer("cost_nanos", |(_, session, _)| session.state.cost_nanos.filter(|_| session.state.unpriced_steps == 0))
        .integer("duration_micros", |(_, session, _)| session.state.duration_micros())
        .integer("recovered", |(.., attempts)| attempts.recovered)
        .integer("unrecovered", |(.., attempts)| attempts.unrecovered)
        .label("blank_tools", |(.., attempts)| Some(attempts.blank_tools.as_str()).filter(|tools| !tools.is_empty()))
        .label("loop_tool", |(.., attempts)| attempts.longest_loop.as_ref().map(|longest| longest.tool.as_str()))
        .integer("loop_repeats", |(.., attempts)| attempts.longest_loop.as_ref().map(|longest| longest.repeats))
        .label("ending", |(.., attempts)| (attempts.ending != Ending::Clean).then(|| attempts.ending.name()))
        .integer("commit_id", |_| commit);
}

pub(crate) fn decode(row: Cells<'_>) -> Result<(Label, Session)> {
    let mut session = Session { ended_at: row.optional_time("ended_at")?, ..Session::default() };
    for ((first, field), step) in session.labels.iter_mut().zip(LABELS).zip(LABEL_STEPS) {
        *first = row.optional_integer(step)?.zip(row.optional_text(field.name())?.map(Label::from));
    }
    if let Some(value) = row.optional_number("score")? {
        let step_id = row.optional_integer("score_step")?;
        let arrival = Arrival(row.integer("score_arrival")?);
        session.score = Some(Score { value, step_id, ts: row.time("score_ts")?, arrival });
    }
    session.state = row.optional_bytes("state")?.map(|state| unpack(state, "state")).transpose()?.unwrap_or_default();
    Ok((row.text("session_id")?.into(), session))
}

/// What [`outcomes`] reads.
pub const OUTCOME_COLUMNS: [&str; 7] =
    ["agent", "score", "signals", "unrecovered", "loop_repeats", "ending", "blank_tools"];

/// The outcome of each row of summaries.
pub fn outcomes<'b>(batch: &'b RecordBatch) -> Result<impl Fn(usize) -> SessionOutcome<'b>> {
    let integers = |name| values::<Int64Type>(batch, name);
    let agent = texts(batch, "agent")?;
    let ending = texts(batch, "ending")?;
    let blank_tools = texts(batch, "blank_tools")?;
    let signals = integers("signals")?;
    let unrecovered = integers("unrecovered")?;
    let loop_repeats = integers("loop_repeats")?;
    let score = values::<Float64Type>(batch, "score")?;
    Ok(move |row| SessionOutcome {
        agent: agent(row).unwrap_or(DEFAULT_LABEL),
        score: score(row),
        signals: signals(row),
        unrecovered: unrecovered(row).unwrap_or(0),
        looped: loop_repeats(row).is_some(),
        ending: ending(row).and_then(Ending::from_name).unwrap_or_default(),
        blank_tools: blank_tools(row).unwrap_or_default(),
    })
}
