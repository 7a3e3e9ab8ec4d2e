//! `monitors/NAME.sql`: each row is an alert, which is resolved when the row goes.

use std::collections::BTreeMap;
use std::sync::Arc;

use rrsi_config::SqlKind;
use rrsi_decisions::alert::{Alert, AlertKind, Severity};
use rrsi_decisions::query::{Answer, Query, QueryError, Sql};
use rrsi_model::text::{one_line, value_text};
use rrsi_store::Workspace;
use serde_json::{Map, Value, json};

use crate::{ControlError, Result};

/// Of one monitor. One more alert stands for all its further rows, so that a flood sends a bounded number of messages.
const MAX_OPEN: usize = 50;
const OVERFLOW_KEY: &str = "more";
const VALUE_CHARACTERS: usize = 200;

/// A monitor that fails keeps its alerts as they are, and costs no other its turn.
pub fn watch_monitors(workspace: &mut Workspace) -> Result<()> {
    let config = Arc::clone(&workspace.config);
    let snapshot = workspace.snapshot()?;
    let open = workspace.catalog.journal().open_alerts()?;
    let mut outcome = Ok(());
    for (_, removed) in open.iter().filter(|((monitor, _), _)| !config.monitors.contains_key(monitor)) {
        workspace.catalog.journal().resolve_alert(removed, snapshot.wall_now)?;
    }
    for (name, sql) in &config.monitors {
        let alerts = workspace.sql.ask(&Query::new(sql, snapshot)).and_then(|answer| alerts_of(name, answer));
        let is_open = |key: &String| open.contains_key(&(name.clone(), key.clone()));
        let alerts = match alerts {
            Ok(alerts) => within_limit(name, alerts, is_open),
            Err(error) => {
                outcome = outcome.and(Err(ControlError::Refused(error.in_file(SqlKind::Monitor, name))));
                continue;
            }
        };
        let journal = workspace.catalog.journal();
        for (_, gone) in open.iter().filter(|((monitor, key), _)| monitor == name && !alerts.contains_key(key)) {
            journal.resolve_alert(gone, snapshot.wall_now)?;
        }
        for (key, alert) in alerts.iter().filter(|(key, _)| !is_open(key)) {
            journal.open_alert(name, key, alert, snapshot.wall_now)?;
        }
    }
    outcome
}

/// By what makes two rows the same alert: their agent, subject and severity.
pub fn alerts_of(monitor: &str, answer: Answer) -> std::result::Result<BTreeMap<String, Alert>, QueryError> {
    if !answer.columns.iter().any(|column| column == "subject") {
        return Err(QueryError::new("it returns no `subject` column"));
    }
    let alert = |row: Map<String, Value>| {
        let text = |column: &str| row.get(column).filter(|value| !value.is_null()).map(value_text);
        let unknown =
            |name: &str| QueryError::new(format!("its severity is `{name:.60}`, not info, warning or critical"));
        let severity =
            text("severity").map(|name| Severity::from_name(&name.to_lowercase()).ok_or_else(|| unknown(&name)));
        let severity = severity.transpose()?.unwrap_or_default();
        let subject = text("subject").unwrap_or_else(|| monitor.to_owned());
        let details = row.iter().filter(|(column, _)| !["subject", "severity"].contains(&column.as_str()));
        let details =
            details.map(|(column, value)| format!("  {column}: {}\n", one_line(&value_text(value), VALUE_CHARACTERS)));
        let body = format!("{} returns this row.\n{}", SqlKind::Monitor.path(monitor), String::from_iter(details));
        let alert = Alert { severity, ..Alert::new(AlertKind::Monitor, text("agent").as_deref(), &subject, body) };
        Ok((json!([alert.agent, alert.subject, severity]).to_string(), alert))
    };
    answer.rows.into_iter().map(alert).collect()
}

/// Those that are open keep their places, and then the most severe come first.
fn within_limit(
    monitor: &str,
    alerts: BTreeMap<String, Alert>,
    is_open: impl Fn(&String) -> bool,
) -> BTreeMap<String, Alert> {
    let mut alerts = Vec::from_iter(alerts);
    alerts.sort_by_cached_key(|(key, alert)| std::cmp::Reverse((is_open(key), alert.severity)));
    let rest = alerts.split_off(alerts.len().min(MAX_OPEN));
    let overflow = rest.iter().map(|(_, alert)| alert.severity).max().map(|severity| {
        let file = SqlKind::Monitor.path(monitor);
        let body = format!("{file} returns {} more rows, which raise no alerts of their own.\n", rest.len());
        let alert = Alert::new(AlertKind::Monitor, None, &format!("{monitor}: over {MAX_OPEN} alerts"), body);
        (format!("{OVERFLOW_KEY} {severity}"), Alert { severity, ..alert })
    });
    alerts.into_iter().chain(overflow).collect()
}
