//! Learns which tools are blank as a matter of course, such as one that sends a message and has nothing to report.

use std::collections::BTreeMap;

use rrsi_decisions::query::{Query, Snapshot};
use rrsi_findings::Finding;
use rrsi_model::record::FailureClass;
use rrsi_model::time::{HOUR, Time};
use rrsi_store::Workspace;
use serde::Deserialize;

use crate::Result;

const ROUTINE_SHARE: f64 = 0.3;
const LEAST_CALLS: f64 = 20.0;
/// A tool that has fallen silent is unusual for as long as its past month says otherwise.
const WERE_ALWAYS_SO: &str = "
    SELECT agent, tool FROM panes
    WHERE array_has($tools, tool) AND start >= least(now() - INTERVAL '30 days', $findings_since)
    GROUP BY agent, tool
    HAVING sum(steps) FILTER (WHERE failure_class = 'EMPTY_OUTPUT') >= $share * sum(steps)";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Tool {
    agent: String,
    tool: String,
}

#[derive(Default)]
pub(crate) struct BlankLearner {
    /// When each tool's month was last read. That is slow, and a month changes little in an hour.
    looked_at: BTreeMap<Tool, Time>,
}

impl BlankLearner {
    /// A tool becomes routine if it is often blank and that does no harm, and stops being so once it does.
    /// Returns whether anything changed, in which case these findings are out of date.
    pub fn learn(&mut self, workspace: &mut Workspace, findings: &[Finding], snapshot: Snapshot) -> Result<bool> {
        let known = workspace.catalog.journal().routine_blanks(snapshot.journal)?;
        let mut routine = known.clone();
        let mut often_blank = Vec::new();
        self.looked_at.retain(|_, at| snapshot.wall_now.since(*at) < HOUR);
        for finding in findings
            .iter()
            .filter(|finding| finding.failure_class == FailureClass::EmptyOutput && !finding.non_production)
        {
            let tool = Tool { agent: finding.agent.clone(), tool: finding.module().to_owned() };
            let is_often_blank = finding.share >= ROUTINE_SHARE && finding.steps as f64 >= LEAST_CALLS * finding.share;
            if finding.harm > 0.0 {
                routine.0.get_mut(&tool.agent).into_iter().for_each(|tools| _ = tools.remove(&tool.tool));
                self.looked_at.remove(&tool);
            } else if is_often_blank && !self.looked_at.contains_key(&tool) {
                often_blank.push(tool);
            }
        }
        if !often_blank.is_empty() {
            let names = Vec::from_iter(often_blank.iter().map(|blank| &blank.tool));
            let query = Query::new(WERE_ALWAYS_SO, snapshot).with("tools", names).with("share", ROUTINE_SHARE);
            for Tool { agent, tool } in
                workspace.rows::<Tool>(query)?.into_iter().filter(|tool| often_blank.contains(tool))
            {
                routine.0.entry(agent).or_default().insert(tool);
            }
        }
        if routine != known {
            workspace.catalog.journal().record_routine_blanks(&routine)?;
        }
        self.looked_at.extend(often_blank.into_iter().map(|tool| (tool, snapshot.wall_now)));
        Ok(routine != known)
    }
}
