//! The spans that wait for their trace, and the nodes of recent traces. Both change with each commit, and are
//! read only when a dataflow starts.

use std::sync::Arc;
use std::time::Duration;

use rrsi_model::record::Fingerprint;
use rrsi_model::time::Time;
use rrsi_model::trace::{Changes, Labels, Node, Role, SpanId, Spans, TraceId};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, json};
use crate::{Result, StoreError};

/// Nodes name sessions and tenants, so they must not outlast any retention.
const NODES_KEPT: Duration = Duration::from_hours(24);
/// So many are written, and forgotten, together.
const NODES_IN_A_ROW: usize = 10_000;

/// One worker's changes in one commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Encoded {
    nodes: Vec<(i64, Vec<u8>)>,
    held: Vec<(Fingerprint, String)>,
    released: Vec<Fingerprint>,
}

/// A node with its trace. Every span leaves one, so it has no names.
#[derive(Serialize, Deserialize)]
struct NodeRow<L>(TraceId, SpanId, SpanId, Role, i64, bool, bool, Option<L>, #[serde(default)] Option<u32>);

fn to_row((trace, node): &(TraceId, Node)) -> NodeRow<&Labels> {
    let Node { id, parent, role, ended, has_usage, is_billed, error, .. } = *node;
    NodeRow(*trace, id, parent, role, ended.0, has_usage, is_billed, node.labels.as_deref(), error)
}

fn from_row(
    NodeRow(trace, id, parent, role, ended, has_usage, is_billed, labels, error): NodeRow<Arc<Labels>>,
) -> (TraceId, Node) {
    (trace, Node { id, parent, role, ended: Time(ended), has_usage, is_billed, labels, error })
}

fn damaged(error: std::io::Error) -> StoreError {
    serde_json::Error::io(error).into()
}

impl Encoded {
    pub(crate) fn of(changes: &Changes) -> Result<Self> {
        let pack = |nodes: &[(TraceId, Node)]| {
            let json = serde_json::to_vec(&Vec::from_iter(nodes.iter().map(to_row)))?;
            Ok((nodes.len() as i64, zstd::bulk::compress(&json, 1).map_err(damaged)?))
        };
        let held = changes.held.iter().map(|(fingerprint, work)| Ok((*fingerprint, serde_json::to_string(work)?)));
        Ok(Self {
            nodes: changes.nodes.chunks(NODES_IN_A_ROW).map(pack).collect::<Result<_>>()?,
            held: held.collect::<Result<_>>()?,
            released: changes.released.clone(),
        })
    }
}

impl Catalog {
    pub(crate) fn change_traces<'e>(&self, shares: impl Iterator<Item = &'e Encoded>, kept_nodes: usize) -> Result<()> {
        let now = Time::now();
        for Encoded { nodes, held, released } in shares {
            for fingerprint in released {
                self.execute("DELETE FROM waiting_spans WHERE fingerprint = ?", [fingerprint.0.to_le_bytes()])?;
            }
            for (fingerprint, work) in held {
                self.execute(
                    "INSERT OR IGNORE INTO waiting_spans VALUES (?, ?)",
                    params![fingerprint.0.to_le_bytes(), work],
                )?;
            }
            for (count, packed) in nodes {
                let insert =
                    "INSERT INTO trace_nodes VALUES (coalesce((SELECT max(place) FROM trace_nodes), 0) + ?, ?, ?)";
                self.execute(insert, params![count, now.0, packed])?;
            }
        }
        let kept_nodes = i64::try_from(kept_nodes).unwrap_or(i64::MAX);
        self.execute("DELETE FROM trace_nodes WHERE place <= (SELECT max(place) FROM trace_nodes) - ?", [kept_nodes])?;
        self.execute("DELETE FROM trace_nodes WHERE noted_at < ?", [(now - NODES_KEPT).0])
    }

    pub(crate) fn stored_spans(&self) -> Result<Spans> {
        let nodes = self.rows("SELECT nodes FROM trace_nodes ORDER BY place", [], |row| {
            let json = zstd::decode_all(&row.get::<_, Vec<u8>>(0)?[..]).map_err(damaged)?;
            Ok(serde_json::from_slice::<Vec<NodeRow<_>>>(&json)?)
        })?;
        let work = self.rows("SELECT work FROM waiting_spans ORDER BY rowid", [], |row| json(row, 0))?;
        Ok(Spans { nodes: nodes.into_iter().flatten().map(from_row).collect(), work })
    }
}
