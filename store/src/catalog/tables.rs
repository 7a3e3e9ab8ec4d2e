//! The tables of the catalog that SQL can read, as they stood at a snapshot.

use arrow_array::RecordBatch;
use rrsi_decisions::query::Snapshot;
use rrsi_model::time::Time;
use rusqlite::types::{FromSql, Value};

use self::Kind::*;
use super::Catalog;
use crate::Result;
use crate::columns::Columns;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Integer,
    Number,
    Flag,
    Moment,
    Day,
}

pub struct Table {
    pub name: &'static str,
    /// May use `:entry` or `:commit`, the limits of the snapshot.
    from: &'static str,
    columns: &'static [(&'static str, Kind)],
}

#[rustfmt::skip]
pub const TABLES: &[Table] = &[
    Table {
        name: "suggestions",
        from: "(SELECT decided.*, body ->> '$.candidate.finding.failure_class' AS finding_class,
                       body ->> '$.candidate.finding.signature' AS finding_signature,
                       nullif(body -> '$.candidate.suggestion.scope', '{\"tenant\":[],\"capability\":[]}') AS scope,
                       body ->> '$.candidate.plan.expected_days' AS expected_days
                FROM (SELECT *, max(entry) FROM suggestions WHERE entry <= :entry GROUP BY id) AS decided
                JOIN journal USING (entry)) ORDER BY length(id), id",
        columns: &[
            ("id", Text), ("created_at", Moment), ("source", Text), ("agent", Text), ("target_module", Text),
            ("action", Text), ("parameters", Text), ("old_values", Text), ("high_risk", Flag), ("decision", Text),
            ("trigger", Text), ("expected_gain", Text), ("risk", Text), ("verification", Text),
            ("justification", Text), ("base_version", Text), ("approved_by", Text), ("finding_class", Text),
            ("finding_signature", Text), ("kind", Text), ("scope", Text), ("expected_days", Number),
        ],
    },
    Table {
        name: "verdicts",
        from: "verdicts WHERE entry IN (SELECT max(entry) FROM suggestions WHERE entry <= :entry GROUP BY id)",
        columns: &[
            ("suggestion_id", Text), ("anchor", Text), ("outcome", Text), ("reason", Text), ("evidence", Text),
            ("retry_at", Moment), ("shadow", Flag),
        ],
    },
    Table {
        name: "verdict_history",
        from: "verdicts JOIN journal USING (entry) WHERE entry <= :entry",
        columns: &[
            ("entry", Integer), ("written_at", Moment), ("suggestion_id", Text), ("stage", Text), ("anchor", Text),
            ("outcome", Text), ("reason", Text), ("evidence", Text), ("retry_at", Moment), ("shadow", Flag),
        ],
    },
    Table {
        name: "rollouts",
        from: "(SELECT *, body ->> 'base_version' AS base_version, body ->> 'share' AS share, body ->> 'by' AS ended_by,
                       body ->> '$.evidence.overall.control.sessions' AS control_sessions,
                       body ->> '$.evidence.overall.trial.sessions' AS trial_sessions,
                       (body ->> '$.evidence.overall.control.left_out') + (body ->> '$.evidence.overall.trial.left_out')
                           AS left_out_sessions,
                       body ->> 'sessions_needed' AS sessions_needed, body ->> '$.plan.deadline_hours' AS deadline_hours,
                       body ->> '$.plan.expected_days' AS expected_days
                FROM (SELECT *, max(entry) FROM rollouts WHERE entry <= :entry GROUP BY suggestion_id)
                JOIN journal USING (entry) ORDER BY length(suggestion_id), suggestion_id)",
        columns: &[
            ("suggestion_id", Text), ("agent", Text), ("version", Text), ("started_at", Moment), ("ended_at", Moment),
            ("reason", Text), ("status", Text), ("phase", Text), ("base_version", Text), ("share", Number),
            ("control_sessions", Integer), ("trial_sessions", Integer), ("left_out_sessions", Integer),
            ("sessions_needed", Integer), ("ended_by", Text), ("deadline_hours", Number), ("expected_days", Number),
        ],
    },
    Table {
        name: "rollout_metrics",
        from: "(SELECT entry, written_at AS checked_at, suggestion_id, phase, value ->> 'measure' AS measure,
                       value ->> 'control_sessions' AS control_sessions, value ->> 'trial_sessions' AS trial_sessions,
                       value ->> 'control_mean' AS control_mean, value ->> 'trial_mean' AS trial_mean,
                       value ->> 'half_width' AS half_width, value ->> 'margin' AS margin
                FROM rollouts JOIN journal USING (entry), json_each(body, '$.comparisons') WHERE entry <= :entry)",
        columns: &[
            ("entry", Integer), ("checked_at", Moment), ("suggestion_id", Text), ("phase", Text), ("measure", Text),
            ("control_sessions", Integer), ("trial_sessions", Integer), ("control_mean", Number), ("trial_mean", Number),
            ("half_width", Number), ("margin", Number),
        ],
    },
    Table {
        name: "promotions",
        from: "(SELECT entry, written_at AS promoted_at, agent, body ->> 'version' AS version,
                       body ->> 'suggestion_id' AS suggestion_id, body ->> 'by' AS promoted_by, body ->> 'reason' AS reason
                FROM promotions JOIN journal USING (entry) WHERE entry <= :entry)",
        columns: &[
            ("entry", Integer), ("promoted_at", Moment), ("agent", Text), ("version", Text), ("suggestion_id", Text),
            ("promoted_by", Text), ("reason", Text),
        ],
    },
    Table {
        name: "tunings",
        from: "(SELECT subject AS suggestion_id, written_at AS changed_at, body ->> 'setting' AS setting, body ->> 'old' AS old_value,
                       body ->> 'new' AS new_value, body ->> 'status' AS status, body ->> 'reason' AS reason, max(entry)
                FROM journal WHERE kind = 'tuning' AND entry <= :entry GROUP BY subject ORDER BY length(subject), subject)",
        columns: &[
            ("suggestion_id", Text), ("changed_at", Moment), ("setting", Text), ("old_value", Number), ("new_value", Number),
            ("status", Text), ("reason", Text),
        ],
    },
    Table {
        name: "evaluators",
        from: "(SELECT entry, written_at AS fitted_at, coalesce(body ->> '$.scorer.classifier.name', 'head') AS scorer,
                       body -> 'agents' AS agents, body ->> 'sessions' AS sessions, body ->> 'tasks' AS tasks,
                       body ->> 'auc' AS auc, body ->> 'baseline_auc' AS baseline_auc
                FROM journal WHERE kind = 'evaluator' AND entry <= :entry)",
        columns: &[
            ("entry", Integer), ("fitted_at", Moment), ("scorer", Text), ("agents", Text), ("sessions", Integer),
            ("tasks", Integer), ("auc", Number), ("baseline_auc", Number),
        ],
    },
    Table {
        name: "model_scores",
        from: "(SELECT *, 'model-labelled' AS label FROM model_scores WHERE :entry >= 0)",
        columns: &[
            ("session_id", Text), ("agent", Text), ("score", Number), ("label", Text), ("evaluator", Integer), ("auc", Number),
            ("scored_at", Moment),
        ],
    },
    Table {
        name: "memories",
        from: "(SELECT session_id, memory ->> 'agent' AS agent, memory ->> 'tenant' AS tenant, ended_at, value, valued_at,
                       memory ->> 'is_kept' AS is_kept, iif(memory ->> 'is_kept', NULL, fades_at) AS fades_at,
                       memory ->> 'summary' AS summary
                FROM memories WHERE :entry >= 0)",
        columns: &[
            ("session_id", Text), ("agent", Text), ("tenant", Text), ("ended_at", Moment), ("value", Number),
            ("valued_at", Moment), ("is_kept", Flag), ("fades_at", Moment), ("summary", Text),
        ],
    },
    Table {
        name: "alerts",
        from: "(SELECT entry AS id, raised_at, alerts.kind, agent, body ->> 'subject' AS subject, body ->> 'body' AS body,
                       coalesce(body ->> 'severity', 'warning') AS severity, resolved_at
                FROM alerts JOIN journal USING (entry)
                LEFT JOIN (SELECT resolves AS entry, raised_at AS resolved_at FROM alerts AS later
                           WHERE resolves NOTNULL AND later.entry <= :entry) USING (entry)
                WHERE entry <= :entry AND resolves IS NULL ORDER BY entry)",
        columns: &[("id", Integer), ("raised_at", Moment), ("kind", Text), ("agent", Text), ("subject", Text), ("body", Text),
            ("severity", Text), ("resolved_at", Moment)],
    },
    Table {
        name: "escalations",
        from: "(SELECT entry AS id, raised_at, agent, body ->> '$.escalation.target_module' AS target_module,
                       body ->> '$.escalation.action' AS action, body ->> '$.escalation.report' AS report
                FROM alerts JOIN journal USING (entry) WHERE entry <= :entry AND alerts.kind = 'escalation')",
        columns: &[
            ("id", Integer), ("raised_at", Moment), ("agent", Text), ("target_module", Text), ("action", Text),
            ("report", Text),
        ],
    },
    Table {
        name: "deliveries",
        from: "(SELECT alert AS alert_id, * FROM deliveries WHERE alert <= :entry)",
        columns: &[("alert_id", Integer), ("channel", Text), ("attempts", Integer), ("delivered_at", Moment), ("error", Text)],
    },
    Table {
        name: "refinement_ledger",
        from: "(SELECT *, cost_nanos / 1e9 AS cost_usd FROM refinement_ledger WHERE entry <= :entry)",
        columns: &[
            ("suggestion_id", Text), ("booked_at", Moment), ("budget", Text), ("cost_usd", Number),
            ("cost_nanos", Integer), ("cpu_hours", Number), ("peak_memory_gb", Number), ("network_gb", Number),
            ("api_calls", Number),
        ],
    },
    Table {
        name: "config_history",
        from: "config_history WHERE entry <= :entry",
        columns: &[("agent", Text), ("version", Text), ("created_at", Moment), ("suggestion_id", Text), ("parameters", Text), ("overrides", Text)],
    },
    Table {
        name: "journal",
        from: "journal WHERE entry <= :entry",
        columns: &[("entry", Integer), ("written_at", Moment), ("kind", Text), ("subject", Text), ("person", Text), ("body", Text)],
    },
    Table {
        name: "commits",
        from: "commits WHERE id <= :commit",
        columns: &[
            ("id", Integer), ("committed_at", Moment), ("newest_step", Moment), ("accepted", Integer),
            ("duplicates", Integer), ("rejected", Integer),
        ],
    },
    Table {
        name: "gaps",
        from: "gaps WHERE commit_id <= :commit",
        columns: &[
            ("recorded_at", Moment), ("source", Text), ("cause", Text), ("first_offset", Integer),
            ("last_offset", Integer), ("description", Text),
        ],
    },
    Table {
        name: "files",
        from: "(SELECT path, kind, tier, coalesce(place, 'local') AS place, row_count, bytes,
                       iif(min_ts <= max_ts, min_ts, NULL) AS min_ts, iif(min_ts <= max_ts, max_ts, NULL) AS max_ts
                FROM files LEFT JOIN locations ON substr(path, 1, length(name)) = name WHERE first_commit <= :commit)",
        columns: &[
            ("path", Text), ("kind", Text), ("tier", Text), ("place", Text), ("row_count", Integer), ("bytes", Integer),
            ("min_ts", Moment), ("max_ts", Moment),
        ],
    },
    Table {
        name: "rejection_counts",
        from: "(SELECT day, source, cause, sum(records) AS records, sum(kept) AS kept
                FROM rejection_counts WHERE commit_id <= :commit GROUP BY 1, 2, 3)",
        columns: &[("day", Day), ("source", Text), ("cause", Text), ("records", Integer), ("kept", Integer)],
    },
];

impl Catalog {
    pub fn read_table(&self, table: &Table, snapshot: &Snapshot) -> Result<RecordBatch> {
        let names: Vec<_> = table.columns.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let limit = if table.from.contains(":entry") { snapshot.journal } else { snapshot.commit };
        let rows: Vec<Vec<Value>> =
            self.rows(&format!("SELECT {} FROM {}", names.join(", "), table.from), [limit], |row| {
                Ok((0..names.len()).map(|column| row.get(column)).collect::<rusqlite::Result<_>>()?)
            })?;
        let mut columns = Columns::of(&rows);
        for (at, (name, kind)) in table.columns.iter().enumerate() {
            columns = match kind {
                Text => columns.text(name, |row| if let Value::Text(text) = &row[at] { Some(&**text) } else { None }),
                Integer => columns.integer(name, |row| read::<i64>(&row[at])),
                Number => columns.number(name, |row| read::<f64>(&row[at])),
                Flag => columns.flag(name, |row| read::<bool>(&row[at])),
                Moment => columns.time(name, |row| read(&row[at]).map(Time)),
                Day => columns.day(name, |row| read(&row[at]).map(Time)),
            };
        }
        Ok(columns.finish())
    }
}

/// The tables are strict, so only NULL has no value.
fn read<T: FromSql>(value: &Value) -> Option<T> {
    T::column_result(value.into()).ok()
}
