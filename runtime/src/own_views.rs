//! Starts the user's views and metrics for an epoch, and fills the new ones from history while ingest goes on.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use rrsi_config::Config;
use rrsi_model::pane::views::{GroupKey, Partials, ViewEvent};
use rrsi_model::pane::{Additive, Pane, Panes};
use rrsi_model::session::RoutineBlanks;
use rrsi_model::time::Time;
use rrsi_operators::live::Live;
use rrsi_operators::own_views::{Evaluator, Input, OwnView, OwnViews, Programs, Role, keys_of};
use rrsi_store::Writer;
use rrsi_store::catalog::manifest::KeptView;
use rrsi_store::files::FileKind;
use rrsi_store::scan::Scan;
use rrsi_support::backoff::Backoff;
use rrsi_support::priority::Priority;
use serde::{Deserialize, Serialize};

const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(30);

/// Plans a config's SQL. It is given from outside, so that the dataflow's crates do not depend on DataFusion.
pub type PlanViews = fn(&Arc<Config>, &RoutineBlanks) -> Programs;

/// What every process of an epoch needs to keep the same views.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ViewPlan {
    routine_blanks: RoutineBlanks,
    kept: Vec<KeptView>,
}

impl ViewPlan {
    /// On the leader. Unless `can_fill`, a view that lacks some of history is left to queries.
    pub fn make(
        plan: PlanViews,
        config: &Arc<Config>,
        routine_blanks: RoutineBlanks,
        writer: &Writer,
        can_fill: bool,
    ) -> Result<(Self, OwnViews)> {
        let programs = plan(config, &routine_blanks);
        let definitions = programs.all.iter().map(|program| program.definition());
        let wanted = definitions.map(|one| (one.file.clone(), one.fingerprint, one.role == Role::View));
        let view_plan = Self { routine_blanks, kept: writer.keep_views(&Vec::from_iter(wanted), can_fill)? };
        let views = view_plan.with(programs)?;
        Ok((view_plan, views))
    }

    /// On a member.
    pub fn follow(&self, plan: PlanViews, config: &Arc<Config>) -> Result<OwnViews> {
        self.with(plan(config, &self.routine_blanks))
    }

    fn with(&self, Programs { inputs, all }: Programs) -> Result<OwnViews> {
        let view = |kept: &KeptView| {
            let program = all.iter().find(|program| program.definition().file == kept.file);
            let program = program.filter(|program| program.definition().fingerprint == kept.fingerprint);
            let program =
                program.with_context(|| format!("{} is not planned here as the leader plans it", kept.file))?;
            Ok(OwnView::new(kept.id, Arc::clone(program), kept.filled_commit.is_none().then_some(kept.after_commit)))
        };
        Ok(OwnViews { inputs, all: self.kept.iter().map(view).collect::<Result<_>>()?, fills: Default::default() })
    }
}

/// Fills one view after another, on a thread of its own, for as long as `epoch` is kept.
pub fn start_filling(live: &Arc<Live>, writer: &Arc<Writer>, config: &Config, epoch: &Arc<()>) {
    if live.own.get().is_none_or(|own| own.all.iter().all(|view| view.fill_up_to.is_none())) {
        return;
    }
    let evaluator = Evaluator::new(live, config.harness.views);
    let mut filler = Filler { writer: Arc::clone(writer), evaluator, epoch: Arc::downgrade(epoch) };
    let live = Arc::clone(live);
    std::thread::spawn(move || {
        Priority::Background.take();
        let own = live.own.get().expect("it has a view to fill");
        for (view, commit) in own.all.iter().filter_map(|view| Some((view, view.fill_up_to?))) {
            let fill = filler.fill(view, commit);
            own.fills.lock().extend(fill);
        }
    });
}

struct Filler {
    writer: Arc<Writer>,
    evaluator: Evaluator,
    epoch: Weak<()>,
}

impl Filler {
    fn has_ended(&self) -> bool {
        self.epoch.strong_count() == 0
    }

    /// `None` if the epoch ends first. Storage that is away only delays it.
    fn fill(&mut self, view: &OwnView, commit: i64) -> Option<Panes> {
        let file = &view.definition().file;
        let mut backoff = Backoff::up_to(LONGEST_RETRY_WAIT);
        let views = loop {
            match self.read(view, commit) {
                _ if self.has_ended() => return None,
                Ok(panes) => break panes,
                Err(error) => tracing::warn!(%file, "{file} cannot be filled from history yet: {error}"),
            }
            std::thread::sleep(backoff.next_wait());
        };
        Some(match view.failure() {
            Some(cause) => Panes { view_events: vec![(view.id, ViewEvent::Failed(cause.into()))], ..Panes::default() },
            None => Panes { views, view_events: vec![(view.id, ViewEvent::Filled)], ..Panes::default() },
        })
    }

    fn read(&mut self, view: &OwnView, commit: i64) -> rrsi_store::Result<Vec<Pane<GroupKey, Partials>>> {
        let definition = view.definition();
        let kind = if definition.input == Input::Records { FileKind::Records } else { FileKind::SessionSummaries };
        // A query may be run later without `serve`, when the clock stands at the newest step.
        let clock = self.writer.newest_step()?.unwrap_or_default().min(Time::now());
        let writer = Arc::clone(&self.writer);
        let scan = Scan::new(&writer, kind, commit)?.since(definition.reach.map_or(Time::MIN, |reach| clock - reach));
        let mut by_group = foldhash::HashMap::<_, BTreeMap<Time, Partials>>::default();
        let mut keys = 0;
        scan.run(&definition.columns, |rows| {
            let groups = self.evaluator.run(view, rows.num_rows(), || view.program.fold(rows));
            for (group, expires_at, more) in
                groups.into_iter().flatten().filter(|(_, expires_at, _)| *expires_at > clock)
            {
                let slices = by_group.entry(group).or_default();
                // A lower bound, since the slices of a group may hold the same values.
                let size = |slices: &BTreeMap<Time, Partials>| slices.values().next().map_or(0, keys_of);
                keys -= size(slices);
                slices.entry(expires_at).or_default().add(&more);
                keys += size(slices);
            }
            self.evaluator.check_keys(view, keys);
            if self.has_ended() || view.failure().is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        let panes = by_group.into_iter().flat_map(|(group, slices)| {
            let key = GroupKey { view: view.id, group };
            slices.into_iter().map(move |(start, value)| Pane { key: key.clone(), start, value })
        });
        Ok(panes.collect())
    }
}
