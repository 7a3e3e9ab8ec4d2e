//! Tells a person of a problem that lasts. Control delivers the alert, as it does any other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use rrsi_decisions::alert::{Alert, AlertKind};
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;

use crate::Server;

const CONDITION: &str = "fault";
/// In a row. A restart of a broker or of control is over by then.
const LOOKS: u32 = 3;
const MEMORY: Duration = Duration::from_hours(6);

pub fn run(server: &Server) {
    let mut looks = BTreeMap::new();
    let mut advised = BTreeSet::new();
    loop {
        std::thread::sleep(Duration::from_secs(server.context().config.harness.reflect_seconds.get().into()));
        advise(server, &mut advised);
        let mut problems = server.all_problems();
        looks = problems.keys().map(|part| (part.clone(), looks.get(part).unwrap_or(&0) + 1)).collect();
        problems.retain(|part, _| looks[part] >= LOOKS);
        if let Err(error) = tell(server, &problems) {
            tracing::error!(%error, "cannot raise an alert: {error}");
        }
    }
}

/// Once for each source that is mostly rejected.
fn advise(server: &Server, advised: &mut BTreeSet<usize>) {
    for (origin, tally) in server.driver.views().map(|live| live.committed.lock().tallies.clone()).unwrap_or_default() {
        if let Some(advice) = rrsi_formats::mapping::advice(&tally).filter(|_| advised.insert(origin)) {
            let source = server.name_of_origin(origin);
            tracing::error!(%source, "most records from {source} are rejected. {advice}");
        }
    }
}

/// Once for each part, until its problem has been gone for a while.
pub fn tell(server: &Server, problems: &BTreeMap<String, String>) -> Result<()> {
    let catalog = Catalog::open(&server.context().folder)?;
    let now = Time::now();
    for part in catalog
        .journal()
        .note_conditions(CONDITION, &Vec::from_iter(problems.keys().cloned()), now, MEMORY)?
        .into_keys()
    {
        let body = format!("{}\n\n/healthz lists it until it is over.\n", problems[&part]);
        let alert = Alert::new(AlertKind::Fault, None, &format!("rrsi has a problem with {part}"), body);
        catalog.journal().tell(CONDITION, &[part], &alert, now)?;
    }
    Ok(())
}
