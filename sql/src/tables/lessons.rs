//! `lessons`, as they stand.

use datafusion::arrow::array::RecordBatch;
use rrsi_memory::lesson::{LessonState, LessonStatus};
use rrsi_store::columns::Columns;

pub fn encode(lessons: &[LessonState]) -> RecordBatch {
    Columns::of(lessons)
        .text("id", |state| state.id.as_str())
        .time("created_at", |state| state.created_at)
        .text("source", |state| state.source.as_str())
        .text("agent", |state| state.lesson.agent.as_str())
        .text("tenant", |state| state.lesson.scope.tenant.as_deref())
        .text("capability", |state| state.lesson.scope.capability.as_deref())
        .text("widened_by", |state| state.widened_by.as_deref())
        .text("kind", |state| state.lesson.kind.name())
        .text("condition", |state| state.lesson.when.as_str())
        .text("action", |state| state.lesson.action.as_str())
        .text("verification", |state| state.lesson.verification.as_str())
        .texts("sources", |state| &state.lesson.sources)
        .text("status", |state| state.status.name())
        .text("reason", |state| state.reason.as_str())
        .number("confidence", |state| (state.status >= LessonStatus::Trial).then_some(state.confidence))
        .integer("sessions_with", |state| state.with.success.count.round() as i64)
        .integer("sessions_without", |state| state.without.success.count.round() as i64)
        .number("use_rate", |state| Some(state.figures()?.use_rate))
        .number("success_change", |state| Some(state.figures()?.success_change))
        .number("retries_change", |state| Some(state.figures()?.retries_change))
        .number("errors_change", |state| Some(state.figures()?.errors_change))
        .number("quality", |state| Some(state.figures()?.quality))
        .finish()
}
