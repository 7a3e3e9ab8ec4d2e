//! Learns which tools are blank as a matter of course, such as one that sends a message and has nothing to report.

use rrsi_decisions::query::{Query, Snapshot, Sql};
use rrsi_findings::Finding;
use rrsi_model::record::FailureClass;
use rrsi_store::Workspace;
use serde_json::Value;

use crate::Result;

const ROUTINE_SHARE: f64 = 0.3;
const LEAST_CALLS: f64 = 20.0;
/// A tool that has fallen silent is unusual for as long as its past month says otherwise.
const WAS_ALWAYS_SO: &str = "
    SELECT 1 FROM panes WHERE agent = $agent AND tool = $tool AND start >= least(now() - INTERVAL '30 days', $findings_since)
    HAVING sum(steps) FILTER (WHERE failure_class = 'EMPTY_OUTPUT') >= $share * sum(steps)";

/// A tool becomes routine if it is often blank and that does no harm, and stops being so once it does.
/// Returns whether anything changed, in which case these findings are out of date.
pub(crate) fn learn_routine_blanks(
    workspace: &mut Workspace,
    findings: &[Finding],
    snapshot: Snapshot,
) -> Result<bool> {
    let known = workspace.catalog.journal().routine_blanks(snapshot.journal)?;
    let mut routine = known.clone();
    for finding in
        findings.iter().filter(|finding| finding.failure_class == FailureClass::EmptyOutput && !finding.non_production)
    {
        let agent = &finding.agent;
        let tool = finding.module();
        if finding.harm > 0.0 {
            routine.0.get_mut(agent).into_iter().for_each(|tools| _ = tools.remove(tool));
        } else if finding.share >= ROUTINE_SHARE && finding.steps as f64 >= LEAST_CALLS * finding.share {
            let query = Query::new(WAS_ALWAYS_SO, snapshot)
                .with("agent", agent)
                .with("tool", tool)
                .with("share", ROUTINE_SHARE);
            if !workspace.sql.ask(&query)?.into_rows::<Value>()?.is_empty() {
                routine.0.entry(agent.clone()).or_default().insert(tool.to_owned());
            }
        }
    }
    if routine != known {
        workspace.catalog.journal().record_routine_blanks(&routine)?;
    }
    Ok(routine != known)
}
