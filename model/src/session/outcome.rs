//! The one definition of how a session went. Tables, findings, rollouts and lessons all ask here.
//!
//! A summary stores facts. The lowest good score and the tools whose silence is routine are applied
//! when it is read, so a change in either holds for the past too.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::named_enum;

named_enum! {
    /// What a session's last call came to.
    #[derive(Default)]
    pub enum Ending {
        #[default]
        Clean = "clean",
        Blank = "blank",
        Failure = "failure",
        Loop = "loop",
    }
}

/// By agent, the tools that are often blank and do no harm by it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoutineBlanks(pub BTreeMap<String, BTreeSet<String>>);

impl RoutineBlanks {
    pub fn has(&self, agent: &str, tool: &str) -> bool {
        self.0.get(agent).is_some_and(|tools| tools.contains(tool))
    }
}

/// What a session is held to.
#[derive(Clone, Copy)]
pub struct Standards<'a> {
    pub low_score: f64,
    pub routine_blanks: &'a RoutineBlanks,
}

#[derive(Clone, Copy, Debug)]
pub struct SessionOutcome<'a> {
    pub agent: &'a str,
    pub score: Option<f64>,
    /// Thumbs up, less thumbs down, undos and retries.
    pub signals: Option<i64>,
    /// Failed calls that no later attempt made good, apart from blank ones.
    pub unrecovered: i64,
    pub looped: bool,
    pub ending: Ending,
    /// The tool of each blank call that was not made good, one on a line.
    pub blank_tools: &'a str,
}

impl SessionOutcome<'_> {
    pub fn is_failure_free(&self, standards: Standards<'_>) -> bool {
        self.unrecovered == 0 && !self.looped && !self.has_unusual_blank(standards)
    }

    /// By its score, else by its signals, else by its end.
    pub fn succeeded(&self, standards: Standards<'_>) -> bool {
        match (self.score, self.signals, self.ending) {
            (Some(score), ..) => score >= standards.low_score,
            (_, Some(signals), _) => signals > 0,
            _ => !self.ends_in_failure(standards),
        }
    }

    pub fn ends_in_failure(&self, standards: Standards<'_>) -> bool {
        self.ending > Ending::Blank || (self.ending == Ending::Blank && self.has_unusual_blank(standards))
    }

    fn has_unusual_blank(&self, standards: Standards<'_>) -> bool {
        self.blank_tools.lines().any(|tool| !standards.routine_blanks.has(self.agent, tool))
    }
}
