//! Waiting spans and recent traces. Both change with each commit, and are read only when a dataflow starts.

use std::time::Duration;

use rrsi_model::time::Time;
use rrsi_model::trace::Spans;
use rusqlite::params;

use super::Manifest;
use crate::Result;
use crate::catalog::json;
use crate::traces::{EncodedTraces, decode_nodes};

/// Nodes name sessions and tenants, so they must not outlast any retention.
const NODES_KEPT: Duration = Duration::from_hours(24);

impl Manifest<'_> {
    pub(crate) fn change_traces<'e>(
        &self,
        shares: impl Iterator<Item = &'e EncodedTraces>,
        kept_nodes: usize,
    ) -> Result<()> {
        let now = Time::now();
        for EncodedTraces { nodes, held, released } in shares {
            for fingerprint in released {
                self.db.execute("DELETE FROM waiting_spans WHERE fingerprint = ?", [fingerprint.0.to_le_bytes()])?;
            }
            for (fingerprint, work) in held {
                self.db.execute(
                    "INSERT OR IGNORE INTO waiting_spans VALUES (?, ?)",
                    params![fingerprint.0.to_le_bytes(), work],
                )?;
            }
            for (count, packed) in nodes {
                let insert =
                    "INSERT INTO trace_nodes VALUES (coalesce((SELECT max(place) FROM trace_nodes), 0) + ?, ?, ?)";
                self.db.execute(insert, params![count, now.0, packed])?;
            }
        }
        let kept_nodes = i64::try_from(kept_nodes).unwrap_or(i64::MAX);
        self.db
            .execute("DELETE FROM trace_nodes WHERE place <= (SELECT max(place) FROM trace_nodes) - ?", [kept_nodes])?;
        self.db.execute("DELETE FROM trace_nodes WHERE noted_at < ?", [(now - NODES_KEPT).0])
    }

    pub(crate) fn stored_spans(&self) -> Result<Spans> {
        let nodes = self
            .db
            .rows("SELECT nodes FROM trace_nodes ORDER BY place", [], |row| decode_nodes(&row.get::<_, Vec<u8>>(0)?))?;
        let work = self.db.rows("SELECT work FROM waiting_spans ORDER BY rowid", [], |row| json(row, 0))?;
        Ok(Spans { nodes: nodes.into_iter().flatten().collect(), work })
    }
}
