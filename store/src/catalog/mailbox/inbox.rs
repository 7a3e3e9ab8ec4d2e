//! Where requests wait for control. They outlast a restart of either side.

use std::time::Duration;

use rrsi_model::time::Time;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Mailbox;
use crate::Result;
use crate::catalog::json;

/// Whoever asked has gone by then.
const ANSWER_LIFE: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug)]
pub struct Ticket(i64);

impl Mailbox<'_> {
    pub fn ask(&self, request: &impl Serialize) -> Result<Ticket> {
        self.db.execute(
            "INSERT INTO inbox VALUES (NULL, ?, ?, NULL)",
            params![Time::now().0, serde_json::to_string(request)?],
        )?;
        Ok(Ticket(self.db.connection.last_insert_rowid()))
    }

    pub fn unanswered(&self) -> Result<i64> {
        Ok(self.db.one("SELECT count(*) FROM inbox WHERE answer IS NULL", [], |row| Ok(row.get(0)?))?.unwrap_or(0))
    }

    pub fn next_request<Request: DeserializeOwned>(&self) -> Result<Option<(Ticket, Request)>> {
        let oldest = "SELECT id, request FROM inbox WHERE answer IS NULL ORDER BY id LIMIT 1";
        self.db.one(oldest, [], |row| Ok((Ticket(row.get(0)?), json(row, 1)?)))
    }

    pub fn answer(&self, ticket: Ticket, answer: &impl Serialize) -> Result<()> {
        self.db.execute("DELETE FROM inbox WHERE answer NOTNULL AND asked_at < ?", [(Time::now() - ANSWER_LIFE).0])?;
        self.db.execute("UPDATE inbox SET answer = ? WHERE id = ?", params![serde_json::to_string(answer)?, ticket.0])
    }

    /// Removes the request once it is answered.
    pub fn collect<Answer: DeserializeOwned>(&self, ticket: Ticket) -> Result<Option<Answer>> {
        let answer =
            self.db.one("SELECT answer FROM inbox WHERE id = ? AND answer NOTNULL", [ticket.0], |row| json(row, 0))?;
        if answer.is_some() {
            self.db.execute("DELETE FROM inbox WHERE id = ?", [ticket.0])?;
        }
        Ok(answer)
    }
}
