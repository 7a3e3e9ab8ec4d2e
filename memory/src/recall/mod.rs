//! What an agent can recall: its lessons, the episodes that are remembered, and its own session so far.

mod index;
mod selection;
pub(crate) mod value;
mod vector;
mod working;

use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::episode::Episode;
use crate::request;

pub use self::index::{ExactIndex, Found, IndexEntry, MemorySource, Ranking};
pub use self::selection::{RecallBudget, Recalled, RecalledEpisode, RecalledLesson};
pub use self::vector::Vector;
pub use self::working::{WORKING_MEMORY, WorkingMemory, WorkingStep};

const MAX_TOOLS: usize = 100;
const MAX_SESSION_ID_BYTES: usize = 1000;

/// The body of `POST /v1/recall`.
#[derive(Clone, Debug, Default, Deserialize, utoipa::ToSchema)]
pub struct Recall {
    pub agent: String,
    /// With none, only what has none is recalled.
    #[serde(default, deserialize_with = "request::label")]
    pub tenant: Option<String>,
    /// The type of task. With none, any.
    #[serde(default, deserialize_with = "request::label")]
    pub capability: Option<String>,
    #[serde(default, deserialize_with = "request::label")]
    pub session_id: Option<String>,
    #[serde(default)]
    pub query: String,
    /// These two rank an episode with the same higher.
    #[serde(default, deserialize_with = "request::label")]
    pub model: Option<String>,
    #[serde(default)]
    pub tools: Vec<String>,
    pub max_tokens: Option<u32>,
}

impl Recall {
    pub fn from_object(object: Map<String, Json>) -> Result<Self, String> {
        let new: Self = request::read(object)?;
        if new.tools.len() > MAX_TOOLS {
            Err(format!("`tools` has more than the limit of {MAX_TOOLS}"))
        } else if new.session_id.as_ref().is_some_and(|id| id.len() > MAX_SESSION_ID_BYTES) {
            Err(format!("`session_id` is longer than the limit of {MAX_SESSION_ID_BYTES} bytes"))
        } else {
            Ok(new)
        }
    }
}

/// An episode that is remembered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub session_id: String,
    pub agent: String,
    pub tenant: Option<String>,
    pub capability: String,
    pub model: Option<String>,
    pub tools: Vec<String>,
    pub ended_at: Time,
    pub succeeded: bool,
    pub summary: String,
    /// A person gave feedback on it, so its value does not matter.
    pub is_kept: bool,
    /// The tool and the error that it met first.
    pub error: Option<[String; 2]>,
}

impl Memory {
    /// `None` for one that nobody could recall.
    pub fn of(episode: &Episode) -> Option<Self> {
        let Episode { session_id, agent, tenant, capability, model, tools, ended_at, succeeded, summary, .. } =
            episode.clone();
        let error = episode.failed_tool.clone().zip(episode.error_signature.clone()).map(Into::into);
        let is_kept = episode.has_feedback();
        (!episode.is_mixed && episode.task.is_some()).then_some(Self {
            session_id,
            agent,
            tenant,
            capability,
            model,
            tools,
            ended_at,
            succeeded,
            summary,
            is_kept,
            error,
        })
    }
}

#[cfg(test)]
mod tests;
