//! Asks the anchors of a past decision again: their SQL, config and lookup tables, on its commit and at its clock.

use std::sync::Arc;

use rrsi_config::Config;
use rrsi_decisions::decision::{Outcome, Verdict, await_approval, decide};
use rrsi_decisions::query::Sql;
use rrsi_decisions::suggestion::Stage;
use rrsi_model::text::value_text;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::PastDecision;
use serde::Serialize;

use super::{PastRunners, decisions_on};
use crate::Result;
use crate::anchor::{self, EVIDENCE_ROWS};

#[derive(Serialize)]
pub struct Replayed {
    pub entry: i64,
    pub stage: Stage,
    pub commit: i64,
    pub recorded: Outcome,
    pub decision: Outcome,
    pub verdicts: Vec<Verdict>,
    /// The recorded verdicts that did not come again.
    pub differing: Vec<Verdict>,
}

/// Each decision on the suggestion that the anchors made, oldest first.
pub fn replay<S: Sql>(catalog: &Catalog, id: &str, start: impl Fn(&Arc<Config>) -> S) -> Result<Vec<Replayed>> {
    let mut runners = PastRunners::new(catalog, start);
    let mut all = Vec::new();
    for PastDecision { entry, config_id, decision, .. } in decisions_on(catalog, id)? {
        let Some(config_id) = config_id else { continue };
        let (config, runner) = runners.under(config_id)?;
        let mut verdicts = Vec::new();
        let mut differing = Vec::new();
        for recorded in decision.verdicts.into_iter().filter(|verdict| !verdict.awaits_approval()) {
            let sql = config.anchors.get(&recorded.anchor).map_or("", String::as_str);
            let (verdict, reasons) =
                anchor::ask(runner, &recorded.anchor, &anchor::query(sql, &decision.candidate, decision.snapshot));
            let is_same = is_same(&recorded, &verdict, &reasons);
            verdicts.push(Verdict { shadow: recorded.shadow, ..verdict });
            differing.extend((!is_same).then_some(recorded));
        }
        await_approval(&decision.candidate, &mut verdicts);
        let stage = decision.candidate.stage;
        let commit = decision.snapshot.commit;
        let recorded = decision.outcome;
        all.push(Replayed { entry, stage, commit, recorded, decision: decide(&verdicts), verdicts, differing });
    }
    Ok(all)
}

/// SQL without `ORDER BY` may give its rows in any order, and the journal has only the first of them.
fn is_same(recorded: &Verdict, replayed: &Verdict, reasons: &[String]) -> bool {
    let gist = |verdict: &Verdict| (verdict.outcome, verdict.failed, verdict.retry_at);
    let comes_again = |row: &serde_json::Map<_, _>| reasons.contains(&value_text(&row["reason"]));
    let has_same_rows =
        recorded.evidence.len() == reasons.len().min(EVIDENCE_ROWS) && recorded.evidence.iter().all(comes_again);
    gist(recorded) == gist(replayed) && (recorded.failed || has_same_rows)
}
