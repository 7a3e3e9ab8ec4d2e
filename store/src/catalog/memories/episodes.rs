//! The episodes that can be recalled, each as JSON. Forgetting one changes nothing in history.

use rrsi_model::time::Time;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Memories;
use crate::Result;
use crate::catalog::json;

/// What a memory is worth keeping, as of a time.
#[derive(Clone, Copy)]
pub struct Worth {
    pub amount: f64,
    pub at: Time,
    /// [`Time::MAX`] for one that is kept.
    pub fades_at: Time,
}

pub struct StoredMemory<Memory> {
    pub number: i64,
    pub memory: Memory,
    pub vector: Vec<u8>,
}

impl Memories<'_> {
    /// `embedding` is the name of a model, and the vector that it made.
    pub fn put_memory(
        &self,
        session_id: &str,
        ended_at: Time,
        memory: &impl Serialize,
        worth: Worth,
        (model, vector): (&str, &[u8]),
    ) -> Result<()> {
        let json = serde_json::to_string(memory)?;
        self.db.execute(
            "INSERT OR REPLACE INTO memories VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![session_id, ended_at.0, worth.amount, worth.at.0, worth.fades_at.0, model, json, vector],
        )
    }

    /// If this model made its vector.
    pub fn embedded_memory<Memory: DeserializeOwned>(&self, session_id: &str, model: &str) -> Result<Option<Memory>> {
        let query = "SELECT memory FROM memories WHERE session_id = ? AND embeddings = ?";
        self.db.one(query, [session_id, model], |row| json(row, 0))
    }

    pub fn worth(&self, session_id: &str) -> Result<Option<Worth>> {
        self.db.one("SELECT value, valued_at, fades_at FROM memories WHERE session_id = ?", [session_id], |row| {
            Ok(Worth { amount: row.get(0)?, at: Time(row.get(1)?), fades_at: Time(row.get(2)?) })
        })
    }

    pub fn set_worth(&self, session_id: &str, worth: Worth) -> Result<()> {
        let update = "UPDATE memories SET value = ?, valued_at = ?, fades_at = ? WHERE session_id = ?";
        self.db.execute(update, params![worth.amount, worth.at.0, worth.fades_at.0, session_id])
    }

    /// `None` if it has faded by now, or has been forgotten or replaced.
    pub fn memory<Memory: DeserializeOwned>(&self, number: i64, now: Time) -> Result<Option<Memory>> {
        self.db
            .one("SELECT memory FROM memories WHERE number = ? AND fades_at > ?", [number, now.0], |row| json(row, 0))
    }

    pub fn memories_after<Memory: DeserializeOwned>(
        &self,
        number: i64,
        embeddings: &str,
        limit: u32,
    ) -> Result<Vec<StoredMemory<Memory>>> {
        let query =
            "SELECT number, memory, vector FROM memories WHERE number > ? AND embeddings = ? ORDER BY number LIMIT ?";
        self.db.rows(query, params![number, embeddings, limit], |row| {
            Ok(StoredMemory { number: row.get(0)?, memory: json(row, 1)?, vector: row.get(2)? })
        })
    }

    pub fn memory_count(&self) -> Result<i64> {
        Ok(self.db.connection.query_row("SELECT count(*) FROM memories", [], |row| row.get(0))?)
    }

    /// Those whose value is gone, those that are too old to be recalled and not kept, and those past the limit.
    pub fn fading_memories<Memory: DeserializeOwned>(
        &self,
        now: Time,
        ended_before: Time,
        most_kept: u32,
    ) -> Result<Vec<Memory>> {
        let surplus = (self.memory_count()? - i64::from(most_kept)).max(0);
        let query = "SELECT memory FROM memories WHERE number IN (
                         SELECT number FROM memories WHERE fades_at <= ?1
                         UNION SELECT number FROM memories WHERE ended_at < ?2 AND fades_at < ?3
                         UNION SELECT * FROM (SELECT number FROM memories ORDER BY fades_at LIMIT ?4)
                     ) LIMIT 10000";
        self.db.rows(query, [now.0, ended_before.0, Time::MAX.0, surplus], |row| json(row, 0))
    }

    /// The newest sessions of this agent and tenant that met this error.
    pub fn sessions_like(
        &self,
        agent: &str,
        tenant: Option<&str>,
        error: &impl Serialize,
        limit: u32,
    ) -> Result<Vec<String>> {
        let query = "SELECT session_id FROM memories
                     WHERE memory ->> 'error' = ? AND memory ->> 'agent' = ? AND memory ->> 'tenant' IS ?
                     ORDER BY ended_at DESC LIMIT ?";
        let values = params![serde_json::to_string(error)?, agent, tenant, limit];
        self.db.rows(query, values, |row| Ok(row.get(0)?))
    }

    pub fn forget(&self, session_id: &str) -> Result<()> {
        self.db.execute("DELETE FROM memories WHERE session_id = ?", [session_id])
    }

    /// For retention, which spares none.
    pub(crate) fn forget_before(&self, time: Time) -> Result<()> {
        self.db.execute("DELETE FROM memories WHERE ended_at < ?", [time.0])
    }
}
