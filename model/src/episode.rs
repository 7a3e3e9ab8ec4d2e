//! A finished session in brief: one row of `episodes`.

use serde::Deserialize;

use crate::named_enum;
use crate::time::Time;

named_enum! {
    /// What a user or an agent did that says something of a session, short of a score.
    pub enum Signal {
        Retry = "retry",
        Undo = "undo",
        ThumbsUp = "thumbs_up",
        ThumbsDown = "thumbs_down",
        /// These two are about the `lessons` and `episodes` that the record names.
        Used = "used",
        Useless = "useless",
    }
}

impl Signal {
    /// `extra` is the JSON object of a record's unknown fields.
    #[inline]
    pub fn in_extra(extra: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Extra {
            signal: Signal,
        }
        extra.contains("\"signal\"").then(|| serde_json::from_str::<Extra>(extra).ok())?.map(|extra| extra.signal)
    }

    /// For or against its session. `None` if it is about something else.
    pub fn vote(self) -> Option<i64> {
        match self {
            Self::ThumbsUp => Some(1),
            Self::ThumbsDown | Self::Undo | Self::Retry => Some(-1),
            Self::Used | Self::Useless => None,
        }
    }
}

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
