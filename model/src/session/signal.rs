//! Feedback on a session that is short of a score.

use serde::Deserialize;

use crate::named_enum;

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
