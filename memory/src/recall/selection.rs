//! The answer to a recall, and the budget that it must fit.

use rrsi_model::time::Time;
use serde::Serialize;

use super::{Found, Memory};
use crate::lesson::{LessonKind, LessonState, LessonStatus};

#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Recalled {
    pub lessons: Vec<RecalledLesson>,
    pub episodes: Vec<RecalledEpisode>,
    /// The session so far. `None` without a session id, or if it has had no step in 24 hours.
    pub working_memory: Option<String>,
    /// Of all these texts, estimated.
    pub tokens: u32,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct RecalledLesson {
    pub id: String,
    pub kind: LessonKind,
    pub when: String,
    #[serde(rename = "do")]
    pub action: String,
    pub verification: String,
    pub status: LessonStatus,
    pub confidence: f64,
    pub similarity: f64,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct RecalledEpisode {
    pub session_id: String,
    /// Logged text, which nobody has approved.
    pub summary: String,
    pub succeeded: bool,
    #[schema(value_type = String, format = DateTime)]
    pub ended_at: Time,
    pub similarity: f64,
}

impl Recalled {
    pub fn with_tokens(self) -> Self {
        let of_lessons = self.lessons.iter().flat_map(|lesson| [&lesson.when, &lesson.action, &lesson.verification]);
        let texts = of_lessons.chain(self.episodes.iter().map(|episode| &episode.summary)).chain(&self.working_memory);
        Self { tokens: texts.map(|text| RecallBudget::tokens_of(text)).sum(), ..self }
    }
}

impl RecalledLesson {
    pub fn of(state: &LessonState, found: &Found) -> Self {
        let lesson = state.lesson.clone();
        let status = state.status;
        let confidence = state.confidence;
        let kind = lesson.kind;
        let when = lesson.when;
        let action = lesson.action;
        let verification = lesson.verification;
        Self {
            id: state.id.clone(),
            kind,
            when,
            action,
            verification,
            status,
            confidence,
            similarity: found.similarity,
        }
    }
}

impl RecalledEpisode {
    pub fn of(Memory { session_id, summary, succeeded, ended_at, .. }: Memory, found: &Found) -> Self {
        Self { session_id, summary, succeeded, ended_at, similarity: found.similarity }
    }
}

/// What an answer still has room for.
#[derive(Clone, Copy, Debug)]
pub struct RecallBudget {
    pub results: u32,
    pub tokens: u32,
}

impl RecallBudget {
    /// The agent's tokenizer is not known, so this errs high: one for three ASCII characters, and for any other.
    pub fn tokens_of(text: &str) -> u32 {
        text.chars().map(|character| if character.is_ascii() { 1 } else { 3 }).sum::<u32>().div_ceil(3)
    }

    /// Whether one more result with these texts fits.
    pub fn take<'t>(&mut self, texts: impl IntoIterator<Item = &'t String>) -> bool {
        let tokens: u32 = texts.into_iter().map(|text| Self::tokens_of(text)).sum();
        let fits = self.results > 0 && tokens <= self.tokens;
        if fits {
            self.results -= 1;
            self.tokens -= tokens;
        }
        fits
    }
}
