//! The episodes that can be recalled. Forgetting one changes nothing in history.

use rrsi_model::memory::{Memory, Value, Vector};
use rrsi_model::time::Time;
use rusqlite::params;

use crate::Result;
use crate::catalog::{Catalog, json};

pub struct StoredMemory {
    pub number: i64,
    pub memory: Memory,
    pub vector: Vector,
}

fn fades_at(memory: &Memory, value: Value) -> i64 {
    if memory.is_kept { i64::MAX } else { value.fades_at().0 }
}

impl Catalog {
    /// One that is remembered already keeps its value.
    pub fn remember(&self, memory: &Memory, embeddings: &str, vector: &Vector, now: Time) -> Result<()> {
        let value = self.valued_memory(&memory.session_id)?.map_or(Value::new(now), |(_, value)| value);
        let (Memory { session_id, ended_at, .. }, text) = (memory, serde_json::to_string(memory)?);
        self.execute(
            "INSERT OR REPLACE INTO memories VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                session_id,
                ended_at.0,
                value.amount,
                value.at.0,
                fades_at(memory, value),
                embeddings,
                text,
                vector.to_bytes()
            ],
        )
    }

    pub fn is_remembered(&self, memory: &Memory, embeddings: &str) -> Result<bool> {
        let query = "SELECT memory FROM memories WHERE session_id = ? AND embeddings = ?";
        Ok(self.one(query, [&memory.session_id, embeddings], |row| json::<Memory>(row, 0))?.as_ref() == Some(memory))
    }

    fn valued_memory(&self, session_id: &str) -> Result<Option<(Memory, Value)>> {
        self.one("SELECT memory, value, valued_at FROM memories WHERE session_id = ?", [session_id], |row| {
            Ok((json(row, 0)?, Value { amount: row.get(1)?, at: Time(row.get(2)?) }))
        })
    }

    pub fn revalue(&self, session_id: &str, was_useful: bool, now: Time) -> Result<()> {
        let Some((memory, old)) = self.valued_memory(session_id)? else { return Ok(()) };
        let new = old.after_use(was_useful, now);
        let update = "UPDATE memories SET value = ?, valued_at = ?, fades_at = ? WHERE session_id = ?";
        self.execute(update, params![new.amount, new.at.0, fades_at(&memory, new), session_id])
    }

    /// `None` if it has faded by now, or has been forgotten or replaced.
    pub fn memory(&self, number: i64, now: Time) -> Result<Option<Memory>> {
        self.one("SELECT memory FROM memories WHERE number = ? AND fades_at > ?", [number, now.0], |row| json(row, 0))
    }

    pub fn memories_after(&self, number: i64, embeddings: &str, limit: u32) -> Result<Vec<StoredMemory>> {
        let query =
            "SELECT number, memory, vector FROM memories WHERE number > ? AND embeddings = ? ORDER BY number LIMIT ?";
        self.rows(query, params![number, embeddings, limit], |row| {
            Ok(StoredMemory {
                number: row.get(0)?,
                memory: json(row, 1)?,
                vector: Vector::from_bytes(&row.get::<_, Vec<u8>>(2)?),
            })
        })
    }

    pub fn memory_count(&self) -> Result<i64> {
        Ok(self.connection.query_row("SELECT count(*) FROM memories", [], |row| row.get(0))?)
    }

    /// Those whose value is gone, those that are too old to be recalled and not kept, and those past the limit.
    pub fn fading_memories(&self, now: Time, ended_before: Time, most_kept: u32) -> Result<Vec<Memory>> {
        let surplus = (self.memory_count()? - i64::from(most_kept)).max(0);
        let query = "SELECT memory FROM memories WHERE number IN (
                         SELECT number FROM memories WHERE fades_at <= ?1
                         UNION SELECT number FROM memories WHERE ended_at < ?2 AND fades_at < ?3
                         UNION SELECT * FROM (SELECT number FROM memories ORDER BY fades_at LIMIT ?4)
                     ) LIMIT 10000";
        self.rows(query, [now.0, ended_before.0, i64::MAX, surplus], |row| json(row, 0))
    }

    /// The newest sessions of this memory's agent and tenant that met the same error.
    pub fn sessions_like(&self, memory: &Memory, limit: u32) -> Result<Vec<String>> {
        let query = "SELECT session_id FROM memories
                     WHERE memory ->> 'error' = ? AND memory ->> 'agent' = ? AND memory ->> 'tenant' IS ?
                     ORDER BY ended_at DESC LIMIT ?";
        let values = params![serde_json::to_string(&memory.error)?, memory.agent, memory.tenant, limit];
        self.rows(query, values, |row| Ok(row.get(0)?))
    }

    pub fn forget(&self, session_id: &str) -> Result<()> {
        self.execute("DELETE FROM memories WHERE session_id = ?", [session_id])
    }

    /// For retention, which spares none.
    pub(crate) fn forget_before(&self, time: Time) -> Result<()> {
        self.execute("DELETE FROM memories WHERE ended_at < ?", [time.0])
    }
}
