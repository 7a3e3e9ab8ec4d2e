//! The stored form of the spans that wait for their trace, and of the nodes of recent traces.

use std::sync::Arc;

use rrsi_model::record::Fingerprint;
use rrsi_model::time::Time;
use rrsi_model::trace::{Changes, Labels, Node, Role, SpanId, TraceId};
use serde::{Deserialize, Serialize};

use crate::{Result, StoreError};

/// So many are written, and forgotten, together.
const NODES_IN_A_ROW: usize = 10_000;

/// One worker's changes in one commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EncodedTraces {
    pub nodes: Vec<(i64, Vec<u8>)>,
    pub held: Vec<(Fingerprint, String)>,
    pub released: Vec<Fingerprint>,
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

impl EncodedTraces {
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

pub(crate) fn decode_nodes(packed: &[u8]) -> Result<Vec<(TraceId, Node)>> {
    let rows: Vec<NodeRow<_>> = serde_json::from_slice(&zstd::decode_all(packed).map_err(damaged)?)?;
    Ok(rows.into_iter().map(from_row).collect())
}
