//! The two views that are filled in from Rust, so that their columns are listed once.

use std::sync::LazyLock;

use rrsi_model::record::Field;
use rrsi_store::files::sessions::OUTCOME_COLUMNS;

/// The view places some fields itself. Any other in the table of fields is added at its end.
pub(crate) static STEPS: LazyLock<String> = LazyLock::new(|| {
    let view = include_str!("../views/steps.sql");
    let is_placed = |column: &str| view.split([' ', ',', '\n']).any(|word| word == column);
    let others = Field::COLUMNS.iter().filter(|(column, _)| !is_placed(column));
    view.replace("{other_fields}", &Vec::from_iter(others.map(|(column, _)| format!("\"{column}\""))).join(", "))
});

const OUTCOMES: &str = include_str!("../views/session_outcomes.sql");

/// `condition` is on the summaries.
pub(crate) fn outcomes_where(condition: &str) -> String {
    OUTCOMES.replace("{outcome}", &OUTCOME_COLUMNS.join(", ")).replace("{condition}", condition)
}
