//! A finished session in brief: one row of `episodes`.

use rrsi_decisions::query::{Query, Snapshot};
use rrsi_model::time::Time;
use rrsi_store::Workspace;
use serde::Deserialize;

use crate::Result;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Episode {
    pub session_id: String,
    pub agent: String,
    pub tenant: Option<String>,
    pub capability: String,
    pub model: Option<String>,
    /// Its records name several tenants or agents, so nobody may recall it.
    pub is_mixed: bool,
    pub task: Option<String>,
    pub tools: Vec<String>,
    pub answer: Option<String>,
    pub succeeded: bool,
    pub score: Option<f64>,
    pub thumbs_up: u32,
    pub thumbs_down: u32,
    pub undos: u32,
    pub user_retries: u32,
    pub ended_at: Time,
    pub steps: u32,
    pub failed_calls: u32,
    pub retries: u32,
    pub ends_in_failure: bool,
    /// These three are of its first failed call.
    pub failed_tool: Option<String>,
    pub error_line: Option<String>,
    pub error_signature: Option<String>,
    pub used_lessons: Vec<String>,
    pub used_episodes: Vec<String>,
    pub useless: Vec<String>,
    pub summary: String,
}

impl Episode {
    pub fn has_feedback(&self) -> bool {
        self.thumbs_up + self.thumbs_down > 0
    }
}

/// Of those sessions that have finished.
pub(crate) fn read_episodes(
    workspace: &mut Workspace,
    sessions: impl IntoIterator<Item = String>,
    snapshot: Snapshot,
) -> Result<Vec<Episode>> {
    Ok(workspace.rows(Query::new("SELECT * FROM episodes ORDER BY session_id", snapshot).of_sessions(sessions))?)
}
