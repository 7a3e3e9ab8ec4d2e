//! SQL about money, summed by just the labels that a question needs. `cost_ledger` would first sum by tenant.

use rrsi_model::named_enum;
use rrsi_store::files::{FileKind, SAMPLED_HASHES};

use crate::views::{STEPS, outcomes_where};

named_enum! {
    pub enum Dimension {
        Day = "day",
        Agent = "agent",
        Tenant = "tenant",
        Model = "model",
        Tool = "tool",
    }
}

/// `by` must not be empty. `condition` is on `start` and the labels.
pub fn spend_by(by: &[Dimension], condition: &str) -> String {
    fill(by, &[], condition)
}

/// Rows of [`crate::planning::Used`], which can be priced again.
pub fn usage_by(by: &[Dimension], condition: &str) -> String {
    fill(by, &["start", "model", "tool", "billing"], condition)
}

fn fill(by: &[Dimension], more_keys: &[&str], condition: &str) -> String {
    let payers = by.iter().filter(|label| matches!(label, Dimension::Agent | Dimension::Tenant));
    let pane_keys = ["start"].into_iter().chain(payers.map(|label| label.name())).chain(["model", "tool", "billing"]);
    let keys = by.iter().map(|label| label.name()).chain(more_keys.iter().copied()).map(|key| format!("\"{key}\""));
    include_str!("../views/spend.sql")
        .replace("{pane_keys}", &Vec::from_iter(pane_keys).join(", "))
        .replace("{keys}", &Vec::from_iter(keys).join(", "))
        .replace("{condition}", condition)
}

/// A `WITH` clause after which `cost_per_success` is that of the records from the time `since` on, or of their sample.
pub fn with_sessions_of(is_sampled: bool, since: &str) -> String {
    let (records, of_sample) = match is_sampled {
        true => (FileKind::SampledRecords, format!(" AND session_hash >= 0 AND session_hash < {SAMPLED_HASHES}")),
        false => (FileKind::Records, String::new()),
    };
    format!(
        "WITH records AS (SELECT * FROM {records} WHERE ts >= {since}), steps AS ({}), session_outcomes AS ({}),
              scores AS ({}), sessions AS ({}), cost_per_success AS ({})",
        *STEPS,
        outcomes_where(&format!("ended_at >= {since}{of_sample}")),
        include_str!("../views/scores.sql"),
        include_str!("../views/sessions.sql"),
        include_str!("../views/cost_per_success.sql"),
    )
}
