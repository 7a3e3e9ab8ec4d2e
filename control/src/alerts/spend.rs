//! Spend over a limit: told once for each limit, agent or tenant, and UTC day or month.

use std::sync::Arc;

use rrsi_config::{EACH, SpendLimit, SpendPeriod};
use rrsi_decisions::alert::{Alert, AlertKind};
use rrsi_decisions::query::{Query, Snapshot};
use rrsi_model::money::Nanos;
use rrsi_model::time::DAY;
use rrsi_store::Workspace;
use serde::Deserialize;
use serde_json::json;

use super::{shown, tell_each};
use crate::Result;

#[derive(Deserialize)]
struct Overspend {
    agent: Option<String>,
    tenant: Option<String>,
    cost_usd: f64,
    unpriced_steps: i64,
}

pub(super) fn watch_spend(workspace: &mut Workspace, snapshot: Snapshot) -> Result<()> {
    let mut conditions = Vec::new();
    for limit in &Arc::clone(&workspace.config).harness.alerts.spend_limits {
        let since = match limit.per {
            SpendPeriod::Day => snapshot.now.floor(DAY),
            SpendPeriod::Month => snapshot.now.month().0,
        };
        let since = since.utc().date_naive();
        let per = limit.per;
        let usd = limit.usd.0;
        for Overspend { agent, tenant, cost_usd, unpriced_steps } in
            workspace.rows(overspend(limit, &since.to_string(), snapshot))?
        {
            let names = [("agent", &agent), ("tenant", &tenant)].into_iter();
            let who =
                Vec::from_iter(names.filter_map(|(kind, name)| Some(format!("{kind} {}", shown(name.as_ref()?)))))
                    .join(", ");
            let body = format!(
                "Since {since} (UTC), {who} has spent ${cost_usd:.2}, over its limit of ${usd:.2} a {per}. \
                 Steps with no price, which are not in that sum: {unpriced_steps}.\n\n\
                 To see more: SELECT * FROM cost_ledger WHERE \"day\" >= '{since}' ORDER BY cost_usd DESC\n"
            );
            let alert = Alert::new(
                AlertKind::Spend,
                agent.as_deref(),
                &format!("{who}: spend is over ${usd:.2} a {per}"),
                body,
            );
            conditions.push((json!([agent, tenant, usd, per, since.to_string()]).to_string(), alert));
        }
    }
    tell_each(workspace, AlertKind::Spend, conditions, snapshot)
}

fn overspend(limit: &SpendLimit, since: &str, snapshot: Snapshot) -> Query {
    let named = [("agent", &limit.agent), ("tenant", &limit.tenant)];
    let named: Vec<_> = named.into_iter().filter_map(|(column, name)| Some((column, name.as_deref()?))).collect();
    let filter = |(column, name): &(&str, &str)| match *name {
        EACH => format!(" AND {column} IS NOT NULL"),
        _ => format!(" AND {column} = ${column}"),
    };
    let columns = Vec::from_iter(named.iter().map(|(column, _)| *column)).join(", ");
    let filters = String::from_iter(named.iter().map(filter));
    let Nanos(nanos) = Nanos::from_dollars(limit.usd.0).unwrap_or_default();
    let sql = format!(
        "SELECT {columns}, sum(cost_usd) AS cost_usd, sum(unpriced_steps) AS unpriced_steps FROM cost_ledger
         WHERE \"day\" >= CAST($since AS DATE){filters} GROUP BY {columns} HAVING sum(cost_nanos) > {nanos}"
    );
    Query::new(sql, snapshot).with("since", since).with("agent", &limit.agent).with("tenant", &limit.tenant)
}
