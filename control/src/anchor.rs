//! What an anchor returned, as a verdict. An anchor that fails holds the suggestion.

use rrsi_config::SqlKind;
use rrsi_decisions::decision::{ANCHOR_COLUMNS, Outcome, Verdict};
use rrsi_decisions::query::{Answer, Query, QueryError, Snapshot, Sql};
use rrsi_decisions::suggestion::Candidate;
use rrsi_model::text::value_text;
use rrsi_model::time::Time;
use serde_json::{Map, Value};

/// The journal keeps this many rows of an anchor, the most severe first.
pub const EVIDENCE_ROWS: usize = 20;
const REASONS: usize = 5;

type Row = Map<String, Value>;

/// The verdict, with the reason of every row, which the journal has no room for.
pub fn ask(sql: &mut impl Sql, anchor: &str, query: &Query) -> (Verdict, Vec<String>) {
    let answer = sql.ask(query);
    let rows = answer.iter().flat_map(|answer| &answer.rows);
    let reasons = rows.filter_map(|row| row.get("reason")).map(value_text).collect();
    let mut verdict = verdict(anchor, answer);
    let approved_by = query.candidate.as_ref().and_then(|candidate| candidate.approved_by.as_ref());
    if let Some(person) = approved_by.filter(|_| verdict.is_for_a_person()) {
        verdict.outcome = Outcome::Approve;
        verdict.reason = format!("released by {person}: {}", verdict.reason);
    }
    (verdict, reasons)
}

/// For the anchor with this SQL.
pub fn query(sql: &str, candidate: &Candidate, snapshot: Snapshot) -> Query {
    Query { candidate: Some(candidate.clone()), ..Query::new(sql, snapshot) }
}

fn verdict(anchor: &str, answer: Result<Answer, QueryError>) -> Verdict {
    let verdict = |outcome, reason, evidence, retry_at, failed| Verdict {
        anchor: anchor.to_owned(),
        outcome,
        reason,
        evidence,
        retry_at,
        failed,
        shadow: false,
    };
    match answer.map_err(|error| error.in_file(SqlKind::Anchor, anchor)).and_then(objections) {
        Err(problem) => verdict(Outcome::Hold, format!("the anchor failed: {problem}"), Vec::new(), None, true),
        Ok(rows) => {
            let outcome = rows.first().map_or(Outcome::Approve, |objection| objection.outcome);
            let deciding: Vec<_> = rows.iter().filter(|objection| objection.outcome == outcome).collect();
            let retry_at = deciding.iter().filter_map(|objection| objection.retry_at).max();
            let evidence = rows.iter().take(EVIDENCE_ROWS).map(|objection| objection.row.clone()).collect();
            verdict(outcome, summarize(&deciding), evidence, retry_at, false)
        }
    }
}

fn check_columns(columns: &[String]) -> Result<(), String> {
    let missing = ANCHOR_COLUMNS.into_iter().find(|name| !columns.iter().any(|column| column == name));
    missing.map_or(Ok(()), |missing| Err(format!("it returns no `{missing}` column")))
}

struct Objection {
    outcome: Outcome,
    retry_at: Option<Time>,
    row: Row,
}

/// The most severe first.
fn objections(answer: Answer) -> Result<Vec<Objection>, String> {
    // Checked even with no rows, so that a misspelt column does not wait for the day it matters.
    check_columns(&answer.columns)?;
    let mut objections = answer.rows.into_iter().map(objection).collect::<Result<Vec<_>, _>>()?;
    objections.sort_by_key(|objection| std::cmp::Reverse(objection.outcome));
    Ok(objections)
}

fn objection(row: Row) -> Result<Objection, String> {
    let outcome = row["outcome"].as_str().and_then(|name| Outcome::from_name(&name.to_lowercase()));
    let outcome = outcome.ok_or_else(|| {
        format!("its outcome is {:.60}, not reject, hold, queue, canary or approve", row["outcome"].to_string())
    })?;
    let retry_at =
        row.get("retry_at").filter(|time| outcome == Outcome::Queue && !time.is_null()).map(read_time).transpose()?;
    Ok(Objection { outcome, retry_at, row })
}

/// A timestamp, or a date for the start of that day.
fn read_time(value: &Value) -> Result<Time, String> {
    let as_day = || serde_json::from_value::<Time>(format!("{}T00:00:00Z", value_text(value)).into());
    serde_json::from_value(value.clone())
        .or_else(|_| as_day())
        .map_err(|_| format!("its retry_at is {value}, not a time"))
}

fn summarize(objections: &[&Objection]) -> String {
    let mut reasons: Vec<String> = Vec::new();
    for reason in objections.iter().map(|objection| value_text(&objection.row["reason"])) {
        if reasons.len() == REASONS {
            reasons.push("and more".into());
            break;
        }
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    if reasons.is_empty() { "no objection".into() } else { reasons.join("; ") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(columns: Value, rows: Value) -> Verdict {
        verdict("own", Ok(serde_json::from_value(json!({"columns": columns, "rows": rows})).unwrap()))
    }

    #[test]
    fn the_most_severe_rows_decide() {
        let rows = json!([
            {"outcome": "canary", "reason": "new", "retry_at": null},
            {"outcome": "queue", "reason": "frozen", "retry_at": "2026-09-22"},
            {"outcome": "QUEUE", "reason": "busy", "retry_at": "2026-09-21T15:00:00Z"},
        ]);
        let verdict = of(json!(["outcome", "reason", "retry_at"]), rows);
        assert_eq!(
            (verdict.outcome, verdict.reason.as_str(), verdict.evidence.len()),
            (Outcome::Queue, "frozen; busy", 3)
        );
        assert_eq!(verdict.retry_at.unwrap().to_string(), "2026-09-22T00:00:00Z");
    }

    #[test]
    fn whatever_cannot_be_read_holds() {
        for (columns, rows) in [
            (json!(["outcom", "reason"]), json!([])),
            (json!(["outcome", "reason"]), json!([{"outcome": "deny", "reason": "r"}])),
            (json!(["outcome", "reason"]), json!([{"outcome": null, "reason": "r"}])),
        ] {
            let verdict = of(columns, rows);
            assert_eq!((verdict.outcome, verdict.failed), (Outcome::Hold, true));
        }
    }
}
