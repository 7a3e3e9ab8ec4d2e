//! Finds the faults that a file of the user's SQL has whatever its data.

use datafusion::common::{Result, plan_err};
use rrsi_config::SqlKind;
use rrsi_decisions::decision::ANCHOR_COLUMNS;
use rrsi_judge::rollout::Measure;
use rrsi_operators::own_views::Program;
use serde::{Deserialize, Serialize};

use crate::fault::{first_token, placed};
use crate::tables::QueryContext;

/// What is known of one that has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    /// Of a live view or a metric.
    pub fingerprint: Option<i64>,
    /// Why a view is not live.
    pub reason: Option<String>,
    /// A metric's value for a session that has no row in it.
    pub empty_value: Option<f64>,
}

/// `context` has its SQL, and tables with no rows. A fault that has no place of its own is put where the statement starts.
pub async fn check(context: &QueryContext<'_>, kind: SqlKind, name: &str) -> Result<Checked> {
    check_unplaced(context, kind, name).await.map_err(|error| placed(error, Some(first_token(&context.query.sql))))
}

async fn check_unplaced(context: &QueryContext<'_>, kind: SqlKind, name: &str) -> Result<Checked> {
    let needed: &[&str] = match kind {
        SqlKind::Anchor => &ANCHOR_COLUMNS,
        SqlKind::View => &[],
        SqlKind::Metric => &["session_id", "value"],
        SqlKind::Monitor => &["subject"],
    };
    let plan = context.plan_query(Some(kind)).await?;
    if let Some(missing) = needed.iter().find(|name| !plan.schema().has_column_with_unqualified_name(name)) {
        return plan_err!("it returns no `{missing}` column");
    }
    context.state.optimize(&plan)?;
    if kind == SqlKind::Metric && !matches!(Measure::from_name(name), Some(Measure::Own(_))) {
        return plan_err!("`{name}` is a built-in measure; rename the file");
    }
    if matches!(kind, SqlKind::Anchor | SqlKind::Monitor) {
        return Ok(Checked::default());
    }
    match context.live_view(kind, name).await {
        Ok(view) => Ok(Checked {
            fingerprint: Some(view.definition().fingerprint),
            reason: None,
            empty_value: view.empty_value(),
        }),
        Err(reason) if kind == SqlKind::View => Ok(Checked { reason: Some(reason), ..Checked::default() }),
        Err(reason) => plan_err!("a metric must be kept as steps arrive, and this one cannot be: {reason}"),
    }
}
