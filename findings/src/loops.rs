//! Loops are one finding for each agent: a model that loops does so on whichever tool is at hand.

use rrsi_model::record::FailureClass;
use rrsi_model::text::one_line;

use crate::Finding;
use crate::breakdown::{Breakdown, Fleet, total};
use crate::population::{Census, Part};
use crate::totals::commonest;

pub(crate) fn find(census: &Census<'_>) -> Vec<Finding> {
    census.loops.iter().filter_map(|(fleet, parts)| of_fleet(*fleet, parts, census.fleets.get(fleet)?)).collect()
}

fn of_fleet<'p>(fleet: Fleet<'_>, parts: &[(&str, Part<'p>)], all: &Breakdown<'p>) -> Option<Finding> {
    let mut with = Breakdown::default();
    parts.iter().for_each(|(_, part)| with.add(part.cohort, &total(part.groups())));
    let groups = || parts.iter().flat_map(|(_, part)| part.groups());
    let (usual_tool, its_sessions) =
        commonest(parts.iter().map(|(tool, part)| (*tool, total(part.groups()).sessions)))?;
    let worst = parts.iter().filter_map(|(tool, part)| Some((part.sums.longest_loop()?, *tool))).max();
    let mut finding = Finding {
        tool: (2.0 * its_sessions > with.all.sessions).then(|| usual_tool.to_owned()),
        steps: groups().map(|group| group.sums.repeats).sum(),
        sessions: with.all.sessions as i64,
        share: with.all.sessions / all.all.sessions,
        last_seen: groups().map(|group| group.sums.last_end).max()?,
        ..Finding::of(fleet, FailureClass::Loop)
    };
    if let Some(((repeats, session_id), tool)) = worst {
        finding.example = format!("{} was called {repeats} times with the same input and result", one_line(tool, 80));
        session_id.clone_into(&mut finding.example_session);
    }
    finding.measure(&with, all);
    Some(finding)
}
