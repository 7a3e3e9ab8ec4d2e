//! `suggestion` and `changes`: what an anchor is asked about. Outside an anchor they are empty.

use datafusion::arrow::array::RecordBatch;
use rrsi_decisions::suggestion::{Candidate, Change};
use rrsi_model::text::value_text;
use rrsi_store::columns::Columns;
use serde_json::{Value, json};

pub fn suggestion(candidates: &[Candidate]) -> RecordBatch {
    let rows: Vec<_> =
        candidates.iter().map(|one| (one, &one.suggestion, json!(one.suggestion.parameters).to_string())).collect();
    Columns::of(&rows)
        .text("id", |(candidate, ..)| candidate.id.as_str())
        .text("source", |(candidate, ..)| candidate.source.as_str())
        .text("agent", |(_, suggestion, _)| suggestion.agent.as_str())
        .text("target_module", |(_, suggestion, _)| suggestion.target_module.as_str())
        .text("action", |(_, suggestion, _)| suggestion.action.as_str())
        .text("parameters", |(.., parameters)| parameters.as_str())
        .text("trigger", |(_, suggestion, _)| suggestion.trigger.as_str())
        .text("expected_gain", |(_, suggestion, _)| suggestion.expected_gain.as_str())
        .text("risk", |(_, suggestion, _)| suggestion.risk.as_str())
        .text("verification", |(_, suggestion, _)| suggestion.verification.as_str())
        .text("justification", |(_, suggestion, _)| suggestion.justification.as_str())
        .text("budget", |(_, suggestion, _)| suggestion.budget.name())
        .number("estimated_cost_usd", |(candidate, ..)| candidate.cost.dollars())
        .texts("dependencies", |(_, suggestion, _)| &suggestion.dependencies)
        .number("entropy_bits", |(_, suggestion, _)| suggestion.entropy_bits())
        .flag("high_risk", |(candidate, ..)| candidate.high_risk)
        .text("base_version", |(candidate, ..)| candidate.base_version.as_deref())
        .text("stage", |(candidate, ..)| candidate.stage.name())
        .text("approved_by", |(candidate, ..)| candidate.approved_by.as_deref())
        .text("kind", |(_, suggestion, _)| suggestion.subject.name())
        .texts("malformed", |(_, suggestion, _)| &suggestion.malformed)
        .texts("scope_tenants", |(_, suggestion, _)| &suggestion.scope.tenant)
        .texts("scope_capabilities", |(_, suggestion, _)| &suggestion.scope.capability)
        .number("expected_days", |(candidate, ..)| candidate.plan.and_then(|plan| plan.expected_days))
        .finish()
}

pub fn changes(changes: &[Change]) -> RecordBatch {
    let spellings = |value: &Value| (value_text(value), leaves(value));
    let rows: Vec<_> =
        changes.iter().map(|change| (change, change.old.as_ref().map(spellings), spellings(&change.new))).collect();
    Columns::of(&rows)
        .text("parameter", |(change, ..)| change.parameter.as_str())
        .text("old_value", |(_, old, _)| old.as_ref().map(|(value, _)| value.as_str()))
        .text("new_value", |(.., (value, _))| value.as_str())
        .number("old_number", |(change, ..)| change.old_number())
        .number("new_number", |(change, ..)| change.new.as_f64())
        .text("old_text", |(_, old, _)| old.as_ref().map(|(_, text)| text.as_str()))
        .text("new_text", |(.., (_, text))| text.as_str())
        .flag("changed", |(change, ..)| change.changes_something())
        .text("declared_type", |(change, ..)| change.declared_type.map(|kind| kind.name()))
        .flag("fits_type", |(change, ..)| change.fits_type)
        .flag("fits_choices", |(change, ..)| change.fits_choices)
        .number("min_number", |(change, ..)| change.min_number)
        .number("max_number", |(change, ..)| change.max_number)
        .finish()
}

/// Every key and scalar on a line of its own, so that no JSON escape can hide a word.
fn leaves(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(leaves).collect::<Vec<_>>().join("\n"),
        Value::Object(members) => members.iter().map(|(key, item)| format!("{key}\n{}\n", leaves(item))).collect(),
        scalar => value_text(scalar),
    }
}
