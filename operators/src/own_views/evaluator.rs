//! Runs the user's programs on one thread, so that one that errs, panics or is slow fails alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use foldhash::HashMap;
use rrsi_config::ViewSettings;
use rrsi_judge::rollout::Trials;
use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::pane::views::{GroupKey, Partials, ViewEvent};
use rrsi_model::pane::{Additive, Pane, PaneSums};
use rrsi_model::session::Session;
use rrsi_model::text::one_line;
use rrsi_support::log::catch_panic;

use super::{Input, OwnView, ProgramResult, Role};
use crate::Summary;
use crate::live::Live;

/// What a call may take however few rows it has.
const TIME_PER_CALL: Duration = Duration::from_millis(5);
/// A view fails once it is this far over its budget of time.
const MAX_OVERRUN: Duration = Duration::from_secs(5);
/// One call adds no more to that, since the whole process may have stood still during it.
const MAX_OVERRUN_PER_CALL: Duration = Duration::from_secs(2);
const CAUSE_CHARACTERS: usize = 300;

pub type ViewSums = PaneSums<GroupKey, Partials>;

pub struct Evaluator {
    live: Arc<Live>,
    settings: ViewSettings,
    /// By view.
    overruns: HashMap<i64, Duration>,
    /// Of each view that it has had to pass over.
    failures: HashMap<i64, String>,
}

impl Evaluator {
    pub fn new(live: &Arc<Live>, settings: ViewSettings) -> Self {
        let (overruns, failures) = Default::default();
        Self { live: Arc::clone(live), settings, overruns, failures }
    }

    /// `None` if the view fails now, or has failed before.
    pub fn run<T>(&mut self, view: &OwnView, rows: usize, work: impl FnOnce() -> ProgramResult<T>) -> Option<T> {
        let began = Instant::now();
        let outcome = match view.failure() {
            Some(cause) => Err(cause.to_owned()),
            None => {
                catch_panic(work).flatten().and_then(|result| self.charge(view, rows, began.elapsed()).map(|()| result))
            }
        };
        outcome.inspect_err(|cause| self.fail(view, cause)).ok()
    }

    pub fn fail(&mut self, view: &OwnView, cause: &str) {
        view.fail(&one_line(cause, CAUSE_CHARACTERS));
        self.failures.extend(view.failure().map(|first_cause| (view.id, first_cause.to_owned())));
    }

    fn charge(&mut self, view: &OwnView, rows: usize, took: Duration) -> ProgramResult<()> {
        let per_row = self.settings.max_micros_per_row;
        let allowed = TIME_PER_CALL + Duration::from_micros(rows as u64 * u64::from(per_row.get()));
        let overrun = self.overruns.entry(view.id).or_default();
        *overrun = (*overrun + took.min(allowed + MAX_OVERRUN_PER_CALL)).saturating_sub(allowed);
        match *overrun > MAX_OVERRUN {
            true => Err(format!(
                "it passed its budget of {per_row} µs a row (views.max_micros_per_row in harness_config.yaml)"
            )),
            false => Ok(()),
        }
    }

    /// Fails it if that is too many.
    pub fn check_keys(&mut self, view: &OwnView, keys: i64) {
        let max_keys = self.settings.max_keys;
        if keys > max_keys.get().into() {
            let cause = format!(
                "it passed its budget of {max_keys} keys (views.max_keys in harness_config.yaml); group by less, or give it a rolling period"
            );
            self.fail(view, &cause);
        }
    }

    /// They go with all the panes that it makes from then on, since each commit of those lacks something.
    pub fn failures(&self) -> Vec<(i64, ViewEvent)> {
        self.failures.iter().map(|(view, cause)| (*view, ViewEvent::Failed(cause.clone()))).collect()
    }

    pub(crate) fn has_views_of(&self, input: Input) -> bool {
        views_of(&self.live, input).next().is_some()
    }

    pub(crate) fn add_records(&mut self, batch: &Batch, commit: i64, sums: &mut ViewSums) {
        let live = Arc::clone(&self.live);
        if let Some(own) = live.own.get().filter(|_| self.has_views_of(Input::Records) && !batch.rows().is_empty()) {
            self.add(&live, Input::Records, own.inputs.records(batch, commit), false, sums);
        }
    }

    pub(crate) fn add_sessions(&mut self, sessions: &[Summary], is_retraction: bool, sums: &mut ViewSums) {
        let live = Arc::clone(&self.live);
        if let Some(own) = live.own.get().filter(|_| self.has_views_of(Input::Summaries) && !sessions.is_empty()) {
            self.add(&live, Input::Summaries, own.inputs.summaries(sessions), is_retraction, sums);
        }
    }

    fn add(
        &mut self,
        live: &Live,
        input: Input,
        rows: ProgramResult<RecordBatch>,
        is_retraction: bool,
        sums: &mut ViewSums,
    ) {
        let count = rows.as_ref().map_or(0, RecordBatch::num_rows);
        for view in views_of(live, input) {
            let groups = self.run(view, count, || view.program.fold(rows.as_ref()?));
            for (group, start, value) in groups.into_iter().flatten() {
                let value = if is_retraction { value.negated() } else { value };
                sums.absorb(Pane { key: GroupKey { view: view.id, group }, start, value });
            }
        }
    }

    /// Gives each summary of these batches its part of each metric. Only rollouts need that.
    pub(crate) fn add_metrics(&mut self, batches: &[Batch], commit: i64, summaries: &mut [Summary], trials: &Trials) {
        let live = Arc::clone(&self.live);
        let Some(own) = live.own.get().filter(|_| !trials.is_empty() && metrics_of(&live).next().is_some()) else {
            return;
        };
        let rows = Vec::from_iter(batches.iter().map(|batch| own.inputs.records(batch, commit)));
        let count = batches.iter().map(|batch| batch.rows().len()).sum();
        for (metric, _) in metrics_of(&live) {
            let by_session = self.run(metric, count, || {
                let mut by_session = HashMap::<Label, Partials>::default();
                for rows in &rows {
                    for (id, more) in metric.program.fold_by_session(rows.as_ref()?)? {
                        by_session.entry(id).or_default().add(&more);
                    }
                }
                Ok(by_session)
            });
            let Some(mut by_session) = by_session else { continue };
            for (id, summary) in summaries.iter_mut().filter(|(_, summary)| summary.state.steps > 0) {
                let sums = by_session.remove(id).unwrap_or_default();
                Arc::make_mut(summary).state.add_to_metric(metric.definition().fingerprint, &sums);
            }
        }
    }

    /// For each session, its value of each metric that gives it one, by the metric's id.
    pub(crate) fn metric_values(&mut self, sessions: &[Summary], trials: &Trials) -> Vec<Vec<(u32, f64)>> {
        let live = Arc::clone(&self.live);
        let mut values = vec![Vec::new(); sessions.len()];
        for (metric, id) in metrics_of(&live) {
            let fingerprint = metric.definition().fingerprint;
            let (places, sums): (Vec<_>, Vec<_>) = (sessions.iter().enumerate())
                .filter(|(_, (_, session))| trials.may_enrol(session))
                .filter_map(|(place, (id, session))| Some((place, (id.as_str(), sums_in(session, fingerprint)?))))
                .unzip();
            let found = self.run(metric, sums.len(), || metric.program.values(&sums));
            for (place, value) in places.into_iter().zip(found.into_iter().flatten()) {
                values[place].extend(value.map(|value| (id, value)));
            }
        }
        values
    }
}

fn sums_in(session: &Session, fingerprint: i64) -> Option<&Partials> {
    session.state.metrics.iter().find(|(known, _)| *known == fingerprint).map(|(_, sums)| sums)
}

fn all_of(live: &Live) -> impl Iterator<Item = &OwnView> {
    live.own.get().into_iter().flat_map(|own| &own.all)
}

fn views_of(live: &Live, input: Input) -> impl Iterator<Item = &OwnView> {
    all_of(live).filter(move |view| view.definition().role == Role::View && view.definition().input == input)
}

fn metrics_of(live: &Live) -> impl Iterator<Item = (&OwnView, u32)> {
    all_of(live).filter_map(|view| if let Role::Metric(id) = view.definition().role { Some((view, id)) } else { None })
}
