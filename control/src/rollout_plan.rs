//! Reads the traffic that a rollout will have, for its [`Plan`].

use rrsi_config::AGENT_MODULE;
use rrsi_decisions::query::{Query, Snapshot, Sql};
use rrsi_decisions::suggestion::Suggestion;
use rrsi_judge::rollout::{Plan, Traffic};
use rrsi_store::Workspace;

use crate::Result;

/// An hour tells enough about a busy agent, and spares reading its week.
pub(crate) fn plan_rollout(workspace: &mut Workspace, suggestion: &Suggestion, snapshot: Snapshot) -> Result<Plan> {
    let mut traffic = Traffic::default();
    for hours in [1, 7 * 24] {
        let query = Query::new(include_str!("traffic.sql"), snapshot)
            .with("since", snapshot.now - std::time::Duration::from_hours(hours))
            .with("agent", &suggestion.agent)
            .with("tool", &suggestion.target_module)
            .with("tenants", &suggestion.scope.tenant)
            .with("capabilities", &suggestion.scope.capability);
        traffic = workspace.sql.ask(&query)?.into_rows()?.pop().unwrap_or_default();
        if traffic.is_telling() {
            break;
        }
    }
    traffic.tool_calls = traffic.tool_calls.filter(|_| suggestion.target_module != AGENT_MODULE);
    Ok(Plan::new(&traffic, &workspace.config.regularization.rollout.of_agent(&suggestion.agent)))
}
