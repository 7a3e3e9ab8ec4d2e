//! The dataflow of the user's live views, from their panes to their rows.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use differential_dataflow::operators::CountTotal;
use differential_dataflow::{AsCollection, VecCollection};
use rrsi_model::history::History;
use rrsi_model::pane::views::{Encoded, Partials, ViewEvent};
use rrsi_model::pane::{Additive, Pane, PaneSums, Panes};
use rrsi_model::time::{Time, TimeRange};
use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::Inspect;
use timely::dataflow::operators::OkErr;
use timely::dataflow::operators::generic::operator::empty;
use timely::dataflow::operators::vec::{Broadcast, Filter, Map};

use super::{Evaluator, OwnView, Role, keys_of};
use crate::by_tick::{both_by_tick, by_tick};
use crate::difference::Difference;
use crate::gather::{Gatherer, gather};
use crate::live::Live;
use crate::run_state::RunState;
use crate::views::{Shown, sum_at_owner};
use crate::window::{Window, windowed};
use crate::{Flow, Tick};

type Sums<'scope> = VecCollection<'scope, Tick, Encoded, Difference<Partials>>;
type Failure = (i64, ViewEvent);

/// A pane's start is when it expires, so the one window is all that lies ahead.
#[derive(Clone, Copy)]
struct Unexpired;

impl Window for Unexpired {
    fn stride(self) -> Duration {
        Duration::from_micros(1)
    }

    fn range(self, clock: Time) -> TimeRange {
        TimeRange { since: clock + self.stride(), until: Time::MAX }
    }
}

/// What one worker's groups of one stage came to in a tick.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Report {
    more_keys: i64,
    /// By group. `None` for a row that is gone.
    rows: Vec<(Encoded, Option<Encoded>)>,
    failures: Vec<Failure>,
}

/// Also returns the failures that came after the panes were made, for the archive.
pub fn keep_views<'scope, H: History>(
    panes: Flow<'scope, Arc<Panes>>,
    clock: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> (Shown<'scope>, Flow<'scope, Arc<Panes>>) {
    let Some(own) = run.live.own.get().filter(|own| !own.all.is_empty()) else {
        return (empty(panes.scope()), empty(panes.scope()));
    };
    let mut failures: Flow<'scope, Failure> = empty(panes.scope());
    for (place, _) in own.all.iter().enumerate().filter(|(_, view)| view.definition().role == Role::View) {
        failures = failures.concat(keep(ViewHandle(Arc::clone(&run.live), place), panes.clone(), clock.clone(), run));
    }
    let live = Arc::clone(&run.live);
    let events = panes.flat_map(|panes| panes.view_events.clone()).concat(failures.clone());
    let shown = events.broadcast().flat_map(move |(id, event)| {
        let view = live.own.get()?.all.iter().find(|view| view.id == id)?;
        if let ViewEvent::Failed(cause) = event {
            view.fail(&cause);
        }
        None::<()>
    });
    // The ticks before the first belong to no commit.
    let intake = Arc::clone(&run.intake);
    let to_archive =
        gather("ViewFailures", failures, NotBefore(run.first_tick)).inspect(move |_| intake.note_records());
    (shown, to_archive.map(|view_events| Arc::new(Panes { view_events, ..Panes::default() })))
}

/// One of [`Live::own`], by its place.
#[derive(Clone)]
struct ViewHandle(Arc<Live>, usize);

impl std::ops::Deref for ViewHandle {
    type Target = OwnView;

    fn deref(&self) -> &OwnView {
        &self.0.own.get().expect("it was taken from there").all[self.1]
    }
}

fn keep<'scope, H: History>(
    view: ViewHandle,
    panes: Flow<'scope, Arc<Panes>>,
    clock: Flow<'scope, Time>,
    run: &Arc<RunState<H>>,
) -> Flow<'scope, Failure> {
    let id = view.id;
    let filled = panes.clone().filter(move |panes| panes.view_events.contains(&(id, ViewEvent::Filled))).map(drop);
    // Stored panes go on as one sum, just before the first tick.
    let filled = gather("Filled", filled, NotBefore(run.first_tick - 1)).map(drop);
    let own_panes = panes.flat_map(move |panes| {
        let own = panes.views.iter().filter(|pane| pane.key.view == id);
        Vec::from_iter(own.map(|pane| pane.clone().map_key(|key| key.group)))
    });
    let own_panes = once_filled(sum_at_owner(own_panes, run), filled.clone().broadcast());
    let mut sums: Sums<'scope> = match view.definition().is_rolling {
        true => windowed(own_panes, clock, &[Unexpired]).map(|(group, _)| group),
        false => at_own_tick(own_panes.map(|pane| (pane.key, pane.value))),
    };
    let mut reports: Flow<'scope, Report> = empty(filled.scope());
    for (stage, is_global) in view.definition().is_global.iter().enumerate() {
        if *is_global {
            // A row that counts for nothing keeps its one group from ever being empty.
            let presence = filled.clone().map(|()| (Encoded::new(), Partials { rows: 1, parts: Vec::new() }));
            sums = sums.concat(at_own_tick(presence));
        }
        let evaluator = Evaluator::new(&run.live, run.config.harness.views);
        let outputs = finish_stage(view.clone(), stage, sums, evaluator);
        let (report, next): (Flow<'scope, _>, Flow<'scope, _>) = outputs.ok_err(|output| output);
        reports = reports.concat(report);
        sums = at_own_tick(next.flat_map(|next| next));
    }
    show(view, reports, filled, Evaluator::new(&run.live, run.config.harness.views))
}

fn at_own_tick(updates: Flow<'_, (Encoded, Partials)>) -> Sums<'_> {
    let dated = by_tick("Updates", updates, Pipeline, |tick, updates: Vec<(Encoded, Partials)>| {
        updates.into_iter().map(|(group, sums)| (group, tick, Difference(sums))).collect()
    });
    dated.as_collection()
}

/// Until then a view lacks the sessions that it takes back, and its rows would mean nothing.
fn once_filled<'scope>(
    panes: Flow<'scope, Pane<Encoded, Partials>>,
    filled: Flow<'scope, ()>,
) -> Flow<'scope, Pane<Encoded, Partials>> {
    let mut held = Some(PaneSums::default());
    both_by_tick("AwaitFill", (panes, Pipeline), (filled, Pipeline), move |_, panes, filled| {
        let Some(sums) = &mut held else { return panes };
        panes.into_iter().for_each(|pane| sums.absorb(pane));
        held.take_if(|_| !filled.is_empty()).map(PaneSums::into_panes).unwrap_or_default()
    })
}

/// Each tick's report as `Ok`, and what the next stage is to add as `Err`.
fn finish_stage(
    view: ViewHandle,
    stage: usize,
    sums: Sums<'_>,
    mut evaluator: Evaluator,
) -> Flow<'_, Result<Report, Vec<(Encoded, Partials)>>> {
    let is_last = stage + 1 == view.definition().is_global.len();
    by_tick("FinishStage", sums.count_total().inner, Pipeline, move |_, mut changes| {
        // One message may carry several ticks. Of a group's changes, only its first state and its last matter.
        changes.sort_by(|((a, _), a_tick, a_sign), ((b, _), b_tick, b_sign)| {
            (a, a_tick, a_sign).cmp(&(b, b_tick, b_sign))
        });
        let mut report = Report::default();
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for same in changes.chunk_by(|a, b| a.0.0 == b.0.0) {
            let ((group, Difference(before)), _, first_sign) = &same[0];
            let ((_, Difference(after)), _, last_sign) = &same[same.len() - 1];
            old.extend((*first_sign < 0 && before.rows > 0).then_some((group, before)));
            match *last_sign > 0 && after.rows > 0 {
                true => new.push((group, after)),
                false if is_last => report.rows.push((group.clone(), None)),
                false => {}
            }
        }
        let keys = |groups: &[(&Encoded, &Partials)]| groups.iter().map(|(_, sums)| keys_of(sums)).sum::<i64>();
        report.more_keys = keys(&new) - keys(&old);
        let mut next = Vec::new();
        evaluator.run(&view, (keys(&new) + keys(&old)) as usize, || {
            if is_last {
                report.rows.extend(new.iter().map(|(group, _)| Encoded::clone(group)).zip(view.program.rows(&new)?));
            } else {
                next.extend(
                    view.program.refold(stage, &old)?.into_iter().map(|(group, _, sums)| (group, sums.negated())),
                );
                next.extend(view.program.refold(stage, &new)?.into_iter().map(|(group, _, sums)| (group, sums)));
            }
            Ok(())
        });
        report.failures = evaluator.failures();
        vec![Ok(report), Err(next)]
    })
}

/// On the first worker, a whole tick at a time.
fn show<'scope>(
    view: ViewHandle,
    reports: Flow<'scope, Report>,
    filled: Flow<'scope, ()>,
    mut evaluator: Evaluator,
) -> Flow<'scope, Failure> {
    let mut keys = 0;
    let inputs = ((reports, Exchange::new(|_: &Report| 0)), (filled, Exchange::new(|(): &()| 0)));
    both_by_tick("ShowView", inputs.0, inputs.1, move |_, mut reports, filled| {
        keys += reports.iter().map(|report| report.more_keys).sum::<i64>();
        evaluator.check_keys(&view, keys);
        let mut failures = evaluator.failures();
        failures.extend(reports.iter_mut().flat_map(|report| report.failures.drain(..)));
        if failures.is_empty() {
            view.rows.publish(reports.into_iter().flat_map(|report| report.rows));
            view.is_shown.fetch_or(!filled.is_empty(), Ordering::AcqRel);
        }
        failures
    })
}

/// Delays what is earlier than this tick.
struct NotBefore(Tick);

impl<Item: 'static> Gatherer<Item> for NotBefore {
    type Partial = Vec<Item>;
    type Output = Vec<Item>;

    fn due(&self, tick: Tick, _: &Item) -> Tick {
        tick.max(self.0)
    }

    fn begin(&self, _: Tick) -> Vec<Item> {
        Vec::new()
    }

    fn add(&mut self, items: &mut Vec<Item>, item: Item) {
        items.push(item);
    }

    fn finish(&mut self, items: Vec<Item>) -> Option<Vec<Item>> {
        Some(items)
    }
}
