//! Advice for an agent: when this, do that, verified by the other.

mod draft;
mod drafter;
pub(crate) mod review;
mod stored;
mod summary;
mod trial;

use rrsi_config::Metric;
use rrsi_decisions::suggestion::{Subject, Suggestion};
use rrsi_model::named_enum;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::request;

pub use self::draft::{Correction, draft, kept_share};
pub(crate) use self::drafter::SESSIONS_PER_ERROR;
pub use self::drafter::{Drafter, Sighting, corrections, draft_from};
pub use self::review::{follow_decision, widen};
pub use self::stored::{all, find, save};
pub use self::summary::LessonSummary;
pub use self::trial::{LessonArm, LessonFigures, LessonState, LessonStatus};

/// The `target_module` of a lesson's suggestion.
pub const LESSONS_MODULE: &str = "lessons";
const MAX_CHARACTERS: usize = 2000;
const MAX_SOURCES: usize = 20;

named_enum! {
    #[derive(Default)]
    pub enum LessonKind {
        #[default]
        Rule = "rule",
        WorkflowStep = "workflow_step",
        PromptExample = "prompt_example",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LessonScope {
    /// With none, it is only for sessions that have none.
    #[serde(default, deserialize_with = "request::label")]
    pub tenant: Option<String>,
    /// The type of task. With none, it is for all.
    #[serde(default, deserialize_with = "request::label")]
    pub capability: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Lesson {
    pub agent: String,
    #[serde(default)]
    pub scope: LessonScope,
    #[serde(default)]
    pub kind: LessonKind,
    pub when: String,
    #[serde(rename = "do")]
    pub action: String,
    pub verification: String,
    /// The sessions that it came from.
    #[serde(default)]
    pub sources: Vec<String>,
    /// The tool and the error that the reflector drafted it from.
    #[serde(default)]
    #[schema(ignore)]
    pub origin: Option<[String; 2]>,
    /// Of some of the sessions that it was drafted from. They find it, and are never served.
    #[serde(default)]
    #[schema(ignore)]
    pub tasks: Vec<String>,
}

impl Lesson {
    pub fn texts(&self) -> [(&'static str, &String); 3] {
        [("when", &self.when), ("do", &self.action), ("verification", &self.verification)]
    }

    /// What a query is compared with. An agent may ask with its task, with what it is about to do, or with an error.
    pub fn cues(&self) -> Vec<String> {
        let error = self.origin.iter().map(|[_, error]| error.clone());
        [self.when.clone(), self.action.clone(), format!("{} {}", self.when, self.action)]
            .into_iter()
            .chain(error)
            .chain(self.tasks.clone())
            .collect()
    }

    /// From a proposer, who can claim no origin: that would keep the reflector from drafting.
    pub fn from_object(object: Map<String, Value>) -> Result<Self, String> {
        if let Some(misplaced) = ["tenant", "capability"].into_iter().find(|name| object.contains_key(*name)) {
            return Err(format!("`{misplaced}` belongs in `scope`"));
        }
        let lesson = Self { origin: None, tasks: Vec::new(), ..request::read(object)? };
        lesson.check().map(|()| lesson)
    }

    pub fn check(&self) -> Result<(), String> {
        for (field, text) in self.texts().into_iter().chain([("agent", &self.agent)]) {
            if !text.contains(char::is_alphanumeric) && (field != "agent" || text.is_empty()) {
                return Err(format!("a lesson needs `{field}`"));
            } else if text.chars().count() > MAX_CHARACTERS {
                return Err(format!("`{field}` is longer than the limit of {MAX_CHARACTERS} characters"));
            } else if let Some(hidden) = text.chars().find(|character| is_hidden(*character)) {
                return Err(format!(
                    "`{field}` has U+{:04X}, which the person who approves it would not see",
                    hidden as u32
                ));
            }
        }
        match self.sources.len() > MAX_SOURCES {
            true => Err(format!("`sources` has more than the limit of {MAX_SOURCES} sessions")),
            false => Ok(()),
        }
    }

    /// Its texts are the parameters, so that the anchors read them as any other text for a prompt.
    pub fn into_suggestion(self) -> Suggestion {
        Suggestion {
            agent: self.agent.clone(),
            target_module: LESSONS_MODULE.into(),
            action: "add_lesson".into(),
            parameters: Map::from_iter(self.texts().map(|(field, text)| (field.to_owned(), text.as_str().into()))),
            trigger: self.when.clone(),
            expected_gain: self.verification.clone(),
            risk: "its text goes into prompts".into(),
            verification: Metric::Score.to_string(),
            subject: Subject::Lesson(serde_json::json!(self)),
            ..Suggestion::default()
        }
    }
}

/// A model reads these, and a screen shows nothing, or shows the text in another order.
fn is_hidden(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\r' | '\t'))
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e01ef}')
}

#[cfg(test)]
mod tests;
