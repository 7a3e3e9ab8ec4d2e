//! A lesson as commands and routes show it. Its texts are never cut, since a person approves what they read here.

use std::fmt;

use rrsi_support::encoding::printable;
use serde::Serialize;

use super::{Lesson, LessonFigures, LessonState, LessonStatus};

#[derive(Serialize)]
pub struct LessonSummary {
    id: String,
    #[serde(flatten)]
    lesson: Lesson,
    source: String,
    status: LessonStatus,
    reason: String,
    widened_by: Option<String>,
    confidence: Option<f64>,
    figures: Option<LessonFigures>,
}

impl LessonSummary {
    pub fn of(state: LessonState) -> Self {
        let figures = state.figures();
        let confidence = (state.status >= LessonStatus::Trial).then_some(state.confidence);
        let LessonState { id, lesson, source, status, reason, widened_by, .. } = state;
        Self { id, lesson, source, status, reason, widened_by, confidence, figures }
    }
}

impl fmt::Display for LessonSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Lesson { agent, scope, kind, sources, .. } = &self.lesson;
        let tenants = match (&self.widened_by, &scope.tenant) {
            (Some(_), _) => "every tenant".into(),
            (None, Some(tenant)) => format!("tenant {tenant}"),
            (None, None) => "sessions with no tenant".into(),
        };
        let task = scope.capability.as_ref().map_or(String::new(), |capability| format!(" on {capability}"));
        let about = format!("{kind} for {agent}{task}, {tenants}; from {}", self.source);
        writeln!(out, "{} {}  {}", self.id, self.status.name().to_uppercase(), printable(&about))?;
        let figures = self.figures.map(|LessonFigures { use_rate, success_change, retries_change, errors_change, quality }| {
            format!("{quality:.2}: used in {}; success {success_change:+.3}, retries {retries_change:+.2}, errors {errors_change:+.2}", format_args!("{:.0}%", 100.0 * use_rate))
        });
        let texts = self.lesson.texts().map(|(name, text)| (name, text.clone()));
        let confidence = self.confidence.map(|confidence| format!("{confidence:.2}"));
        let others = [
            ("sessions", Some(sources.join(", "))),
            ("state", Some(self.reason.clone())),
            ("confidence", confidence),
            ("quality", figures),
        ];
        let lines = texts.into_iter().chain(others.into_iter().filter_map(|(name, text)| Some((name, text?))));
        lines
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(name, text)| writeln!(out, "  {name:<14}{}", printable(&text)))
    }
}
