//! The summary of each session that a commit has a record of. A later row includes every earlier one.

use std::sync::Arc;

use rrsi_model::Label;
use rrsi_model::record::Arrival;
use rrsi_model::session::{FirstLabel, Score, Session, session_hash};

use super::table::Rows;
use crate::Result;
use crate::columns::Cells;

pub const HASH_COLUMN: &str = "session_hash";

pub fn encode(rows: &mut Rows, sessions: &[(Label, Arc<Session>)], commit: i64) {
    fn label(first: &FirstLabel) -> Option<&str> {
        first.as_ref().map(|(_, label)| label.as_str())
    }
    let step = |first: &FirstLabel| first.as_ref().map(|(step_id, _)| *step_id);
    rows.append(sessions)
        .text("session_id", |(id, _)| id.as_str())
        .integer(HASH_COLUMN, |(id, _)| session_hash(id) as i64)
        .label("agent", |(_, session)| label(&session.agent))
        .integer("agent_step", |(_, session)| step(&session.agent))
        .label("capability", |(_, session)| label(&session.capability))
        .integer("capability_step", |(_, session)| step(&session.capability))
        .label("model", |(_, session)| label(&session.model))
        .integer("model_step", |(_, session)| step(&session.model))
        .time("ended_at", |(_, session)| session.ended_at)
        .number("score", |(_, session)| session.score.map(|score| score.value))
        .integer("score_step", |(_, session)| session.score.and_then(|score| score.step_id))
        .time("score_ts", |(_, session)| session.score.map(|score| score.ts))
        .integer("score_arrival", |(_, session)| session.score.map(|score| score.arrival.0))
        .integer("commit_id", |_| commit);
}

pub fn decode(row: Cells<'_>) -> Result<(Label, Session)> {
    let first = |label, step| -> Result<FirstLabel> {
        Ok(row.optional_integer(step)?.zip(row.optional_text(label)?.map(Label::from)))
    };
    let score = |value| -> Result<Score> {
        let (step_id, arrival) = (row.optional_integer("score_step")?, Arrival(row.integer("score_arrival")?));
        Ok(Score { value, step_id, ts: row.time("score_ts")?, arrival })
    };
    let session = Session {
        agent: first("agent", "agent_step")?,
        capability: first("capability", "capability_step")?,
        model: first("model", "model_step")?,
        ended_at: row.optional_time("ended_at")?,
        score: row.optional_number("score")?.map(score).transpose()?,
    };
    Ok((row.text("session_id")?.into(), session))
}
