//! A waiting rollout starts when its agent has no other, the anchors still agree, and the
//! regression suite has passed it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rrsi_config::{AGENT_MODULE, Config, ConfigVersion, Suite};
use rrsi_decisions::decision::{Decision, Outcome};
use rrsi_decisions::query::Query;
use rrsi_decisions::suggestion::Stage;
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_store::Workspace;
use rrsi_store::catalog::journal::Recorded;
use serde_json::Value;

use super::{
    Attempts, ask_anchors_again, is_base_promoted, put_off, renew_lease, tell_once, unless_moved, update_rollout,
};
use crate::day_figures::DayFigures;
use crate::examination::RETRY_AFTER;
use crate::rollout_plan::plan_rollout;
use crate::suite::{Job, Runs, SuiteProgress};
use crate::{Result, versions};

#[derive(Default)]
pub struct RolloutStarter {
    /// Where the regression suite's command runs.
    config_folder: Option<PathBuf>,
    suites: Runs,
    attempts: Attempts,
}

impl RolloutStarter {
    pub fn new(config_folder: Option<PathBuf>) -> Self {
        Self { config_folder, ..Self::default() }
    }

    /// A running suite goes on, unless the edit is of the suite.
    pub fn reconfigure(&mut self, old: &Config, new: &Config) {
        self.attempts = Attempts::default();
        if old.harness.suite != new.harness.suite {
            self.suites = Runs::default();
        }
    }

    pub fn start_rollouts(&mut self, workspace: &mut Workspace) -> Result<()> {
        let (waiting, others): (Vec<_>, Vec<_>) = workspace
            .catalog
            .journal()
            .open_rollouts()?
            .into_iter()
            .partition(|open| open.value.phase == Phase::Waiting);
        self.suites.keep_only(|id| waiting.iter().any(|open| open.value.suggestion_id == id));
        if workspace.catalog.mailbox().is_catching_up()? {
            return Ok(());
        }
        let mut busy: BTreeSet<_> =
            others.into_iter().filter(|open| open.value.phase.has_split()).map(|open| open.value.agent).collect();
        let (in_suite, others): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|open| self.suites.has(&open.value.suggestion_id));
        for seen in in_suite.into_iter().chain(others) {
            if !busy.contains(&seen.value.agent)
                && !self.attempts.is_put_off(&seen.value, workspace.wall_now())
                && self.try_to_start(workspace, &seen)?
            {
                busy.insert(seen.value.agent);
            }
        }
        Ok(())
    }

    /// Whether it takes its agent's turn.
    fn try_to_start(&mut self, workspace: &mut Workspace, seen: &Recorded<Rollout>) -> Result<bool> {
        let mut next = seen.value.clone();
        let id = &seen.value.suggestion_id;
        let tested_base = match self.suites.progress(id) {
            None => None,
            Some(SuiteProgress::Running) => return Ok(true),
            Some(SuiteProgress::Passed { base_version }) => Some(base_version),
            Some(SuiteProgress::Failed(harm)) => {
                next.end(Phase::RolledBack, format!("stopped by the regression suite: {harm}"), workspace.wall_now());
                return update_rollout(workspace, seen, &next).map(|()| false);
            }
            Some(SuiteProgress::Broken(problem)) => {
                next.reason = format!("the regression suite failed to run: {problem}");
                next.retry_at = Some(workspace.wall_now() + RETRY_AFTER);
                tell_once(
                    workspace,
                    &next,
                    "cannot be tested",
                    &format!("It waits, because {}. It is tried again.", next.reason),
                )?;
                return wait_or_give_up(workspace, seen, next).map(|()| false);
            }
        };

        let decision = ask_anchors_again(workspace, seen, Stage::Start)?;
        let base = workspace
            .catalog
            .journal()
            .current_version(&workspace.config, &next.agent)?
            .filter(|_| decision.outcome != Outcome::Reject);
        let Some(base) = base else {
            next.end(
                Phase::Cancelled,
                format!("rejected before its start: {}", decision.reason()),
                workspace.wall_now(),
            );
            return update_rollout(workspace, seen, &next).map(|()| false);
        };
        if !decision.outcome.goes_ahead() {
            put_off(&mut next, &decision);
            return wait_or_give_up(workspace, seen, next).map(|()| false);
        }

        let version = versions::after(&decision.candidate.suggestion, Some(base.clone()));
        next.base_version = base.version.clone();
        next.version = version.version.clone();
        next.retry_at = None;
        let suite = workspace.config.harness.suite.clone().filter(|suite| suite.covers(&next.agent));
        match suite.filter(|_| tested_base.as_ref() != Some(&base.version)) {
            Some(suite) => self.start_suite(workspace, seen, next, suite, [base, version])?,
            None => start_split(workspace, seen, next, &decision, &version)?,
        }
        Ok(true)
    }

    fn start_suite(
        &mut self,
        workspace: &mut Workspace,
        seen: &Recorded<Rollout>,
        mut next: Rollout,
        suite: Suite,
        configs: [ConfigVersion; 2],
    ) -> Result<()> {
        let snapshot = workspace.snapshot()?;
        let day = DayFigures::read_for(&next.agent, &mut workspace.sql, snapshot)?;
        let calls = |module| day.of(&next.agent, module).map(|figures| figures.calls as f64);
        // With no traffic to go by, it may touch all of it.
        let share = calls(AGENT_MODULE).map_or(1.0, |all| calls(&next.target_module).unwrap_or(0.0) / all);
        let sample_size = suite.sample_size(share);
        let suggestion_id = next.suggestion_id.clone();
        next.reason = format!("the regression suite is running on {sample_size} cases");
        self.suites.start(Job {
            suite,
            folder: self.config_folder.clone(),
            suggestion_id,
            configs: configs.map(|config| config.for_session(next.scope.example())),
            sample_size,
        });
        update_rollout(workspace, seen, &next)
    }
}

fn wait_or_give_up(workspace: &Workspace, seen: &Recorded<Rollout>, mut next: Rollout) -> Result<()> {
    let now = workspace.wall_now();
    if now < next.created_at + next.deadline(&workspace.config.regularization.rollout.of_agent(&next.agent)) {
        return update_rollout(workspace, seen, &next);
    }
    next.end(Phase::Undecided, format!("it could not start by its deadline: {}", next.reason), now);
    unless_moved(workspace, seen, || {
        workspace.catalog.journal().record_rollout(&next)?;
        tell_once(workspace, &next, "never started", &format!("It has ended, because {}.", next.reason))
    })
}

fn start_split(
    workspace: &mut Workspace,
    seen: &Recorded<Rollout>,
    mut next: Rollout,
    decision: &Decision,
    version: &ConfigVersion,
) -> Result<()> {
    let scored = "SELECT 1 FROM score_panes WHERE agent = $agent AND start >= now() - INTERVAL '7 days' HAVING sum(sessions) > 0";
    let scored = Query::new(scored, decision.snapshot).with("agent", &next.agent);
    next.expects_scores = !workspace.rows::<Value>(scored)?.is_empty();
    next.has_boundary = workspace.config.regularization.boundary.rules.iter().any(|rule| rule.covers(&next.agent));
    let plan = plan_rollout(workspace, &decision.candidate.suggestion, decision.snapshot)?;
    unless_moved(workspace, seen, || {
        if is_base_promoted(workspace, &next)? {
            let snapshot = workspace.snapshot()?;
            let first_outcome = workspace.catalog.journal().proposal_outcome(&next.suggestion_id)?;
            let is_canary = first_outcome.into_iter().fold(decision.outcome, Outcome::max) != Outcome::Approve;
            next.start(is_canary, plan, snapshot.commit, snapshot.wall_now);
            workspace.catalog.journal().record_rollout(&next)?;
            workspace.catalog.journal().keep_version(version, Some(&next.suggestion_id), snapshot.now)?;
            renew_lease(workspace, &next)?;
        }
        Ok(())
    })
}
