//! The loops of control: which tasks each runs, and how often.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rrsi_config::Config;
use rrsi_memory::embedder::{Embedder, EmbeddingJob, embed_page};
use rrsi_memory::feedback::judge_servings;
use rrsi_memory::models::Models;
use rrsi_store::Workspace;

use super::Service;
use crate::alerts::watch_monitors;
use crate::alerts::{Escalator, raise_alerts};
use crate::notifier::Notifier;
use crate::reflector::{Reflector, forget, tune};
use crate::regulator::{Retrier, answer_next};
use crate::rollouts::ask_anchors_of_running;
use crate::rollouts::{RolloutJudge, RolloutStarter};

const FAILURES_TO_REPORT: u32 = 3;
/// Beside a query's own limit. It covers a frozen query runner, and a catalog that stays locked.
const LONGEST_STEP: Duration = Duration::from_secs(75);
/// A model may have to be downloaded.
const LONGEST_MODEL_STEP: Duration = Duration::from_hours(2);
const REQUEST_POLL: Duration = Duration::from_millis(100);
const START_EVERY: Duration = Duration::from_secs(1);
const DELIVERY_POLL: Duration = Duration::from_millis(500);
/// With no new step or decision, time alone changes little.
const IDLE_REFLECTION: Duration = Duration::from_mins(10);
/// With no new step or decision, anchors and monitors run this many times less often.
const IDLE_SQL_FACTOR: u32 = 3;
/// A round of them that takes longer than this is followed by a rest of so many times the excess.
const SQL_BURST: Duration = Duration::from_secs(1);
const SQL_REST_FACTOR: u32 = 20;
const LONGEST_SQL_REST: Duration = Duration::from_mins(1);
const FORGET_EVERY: Duration = Duration::from_mins(10);
const EMBEDDER_POLL: Duration = Duration::from_millis(500);
const EMBEDDER_PASS_TIMEOUT: Duration = Duration::from_mins(5);
/// So much work may be done at once after a rest, which lets a few new sessions be recalled without delay.
const EMBEDDER_BURST: Duration = Duration::from_secs(2);
const EMBEDDER_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub trait ControlLoop: Send {
    /// Runs each task that is due. Returns how long to wait before the next round.
    fn round(&mut self, workspace: &mut Workspace, failures: &mut Failures) -> Duration;

    /// Forgets what it has cached. It is called for a new config, and for a restart.
    fn reset(&mut self, old: &Config, new: &Config);

    /// How long it may go without progress, beyond the limit of a query, before it is taken to hang.
    fn longest_step(&self) -> Duration {
        LONGEST_STEP
    }
}

/// By task: how many times in a row it has failed, and its last error.
#[derive(Default)]
pub struct Failures(BTreeMap<&'static str, (u32, String)>);

impl Failures {
    /// Logs a failure, unless it only repeats the last.
    fn note<T>(&mut self, task: &'static str, outcome: Result<T, impl ToString>) -> Option<T> {
        let Some(error) = outcome.as_ref().err().map(ToString::to_string) else {
            self.0.remove(task);
            return outcome.ok();
        };
        let (count, last_error) = self.0.entry(task).or_default();
        if *last_error != error {
            tracing::error!(task, "cannot {task}: {error}");
        }
        *count += 1;
        *last_error = error;
        None
    }

    pub fn lasting(&self) -> Option<String> {
        let (task, (_, error)) = self.0.iter().find(|(_, (count, _))| *count >= FAILURES_TO_REPORT)?;
        Some(format!("cannot {task}: {error}"))
    }
}

/// Answers requests, and moves on what has been waiting.
pub struct RequestLoop {
    retrier: Retrier,
    starter: RolloutStarter,
    escalator: Escalator,
    next_start: Instant,
}

impl RequestLoop {
    pub fn new(config_folder: Option<PathBuf>) -> Self {
        let starter = RolloutStarter::new(config_folder);
        Self { retrier: Retrier::default(), starter, escalator: Escalator::default(), next_start: Instant::now() }
    }
}

impl ControlLoop for RequestLoop {
    fn round(&mut self, workspace: &mut Workspace, failures: &mut Failures) -> Duration {
        let has_answered = failures.note("answer a request", answer_next(workspace)) == Some(true);
        if has_answered || Instant::now() >= self.next_start {
            failures.note("retry a queued suggestion", self.retrier.retry_put_off(workspace));
            failures.note("start a rollout", self.starter.start_rollouts(workspace));
            failures.note("write a report", self.escalator.escalate_refusals(workspace));
            self.next_start = Instant::now() + START_EVERY;
        }
        if has_answered { Duration::ZERO } else { REQUEST_POLL }
    }

    fn reset(&mut self, old: &Config, new: &Config) {
        self.starter.reconfigure(old, new);
        self.retrier = Retrier::default();
        self.escalator = Escalator::default();
        self.next_start = Instant::now();
    }
}

#[derive(Default)]
pub struct JudgeLoop(RolloutJudge);

impl ControlLoop for JudgeLoop {
    fn round(&mut self, workspace: &mut Workspace, failures: &mut Failures) -> Duration {
        failures.note("check a rollout", self.0.check_rollouts(workspace));
        workspace.config.regularization.rollout.shortest_check()
    }

    fn reset(&mut self, _: &Config, _: &Config) {
        *self = Self::default();
    }
}

/// When to run the user's SQL again: soon after history changes, and never so often that it takes much of a core.
#[derive(Default)]
struct Pace(Option<((i64, i64), Instant)>);

impl Pace {
    /// Runs `task` if it is due, and returns how long to wait.
    fn run(
        &mut self,
        workspace: &mut Workspace,
        every: Duration,
        task: impl FnOnce(&mut Workspace) -> bool,
    ) -> Duration {
        let state = workspace.snapshot().map(|snapshot| (snapshot.commit, snapshot.journal)).unwrap_or_default();
        let began = Instant::now();
        if self.0.is_none_or(|(seen, at)| seen != state || at.elapsed() >= every * IDLE_SQL_FACTOR) {
            self.0 = task(workspace).then_some((state, began));
        }
        every.max((began.elapsed().saturating_sub(SQL_BURST) * SQL_REST_FACTOR).min(LONGEST_SQL_REST))
    }
}

/// It has a thread of its own, so that a slow anchor cannot keep the judge from renewing leases.
pub struct AnchorLoop {
    is_built_in: fn(&str) -> bool,
    pace: Pace,
}

impl AnchorLoop {
    pub fn new(is_built_in: fn(&str) -> bool) -> Self {
        Self { is_built_in, pace: Pace::default() }
    }
}

impl ControlLoop for AnchorLoop {
    fn round(&mut self, workspace: &mut Workspace, failures: &mut Failures) -> Duration {
        let every = workspace.config.regularization.rollout.shortest_check();
        self.pace.run(workspace, every, |workspace| {
            failures
                .note("ask the anchors about a rollout", ask_anchors_of_running(workspace, self.is_built_in))
                .is_some()
        })
    }

    fn reset(&mut self, _: &Config, _: &Config) {
        self.pace = Pace::default();
    }
}

#[derive(Default)]
pub struct MonitorLoop(Pace);

impl ControlLoop for MonitorLoop {
    fn round(&mut self, workspace: &mut Workspace, failures: &mut Failures) -> Duration {
        let every = Duration::from_secs(workspace.config.harness.views.monitor_seconds.get().into());
        // While the pipeline catches up, the last minutes look empty.
        if workspace.catalog.mailbox().is_catching_up().unwrap_or(true) {
            return every;
        }
        self.0.run(workspace, every, |workspace| failures.note("run a monitor", watch_monitors(workspace)).is_some())
    }

    fn reset(&mut self, _: &Config, _: &Config) {
        *self = Self::default();
    }
}

#[derive(Default)]
pub struct DeliveryLoop(Option<Notifier>);

impl ControlLoop for DeliveryLoop {
    fn round(&mut self, workspace: &mut Workspace, failures: &mut Failures) -> Duration {
        let notifier = self.0.take().map_or_else(|| Notifier::new(&workspace.config.harness.notify), Ok);
        failures.note("deliver alerts", notifier.and_then(|notifier| self.0.insert(notifier).deliver(workspace)));
        DELIVERY_POLL
    }

    fn reset(&mut self, _: &Config, _: &Config) {
        *self = Self::default();
    }
}

pub struct ReflectionLoop {
    reflector: Reflector,
    /// The commit, the journal entry and whether the pipeline was catching up at the last round, and when that was.
    last_round: Option<((i64, i64, bool), Instant)>,
}

impl Default for ReflectionLoop {
    fn default() -> Self {
        Self { reflector: Reflector::unattended(), last_round: None }
    }
}

impl ControlLoop for ReflectionLoop {
    fn round(&mut self, workspace: &mut Workspace, failures: &mut Failures) -> Duration {
        let pause = Duration::from_secs(workspace.config.harness.reflect_seconds.get().into());
        let is_catching_up = workspace.catalog.mailbox().is_catching_up();
        let state = is_catching_up.and_then(|is_catching_up| {
            workspace.snapshot().map(|snapshot| (snapshot.commit, snapshot.journal, is_catching_up))
        });
        let Some(state @ (.., is_catching_up)) = failures.note("read the catalog", state) else { return pause };
        let is_idle = self.last_round.is_some_and(|(seen, at)| seen == state && at.elapsed() < IDLE_REFLECTION);
        if is_idle && failures.0.is_empty() {
            return pause;
        }
        if !is_catching_up {
            if let Some(mut reflection) = failures.note("reflect", self.reflector.reflect(workspace)) {
                failures.note("draft lessons", reflection.drafting_error.map_or(Ok(()), Err));
                failures.note("use a template", reflection.template_errors.pop().map_or(Ok(()), Err));
            }
            failures.note("tune its own settings", tune(workspace));
        }
        failures.note("look for alerts", raise_alerts(workspace));
        self.last_round = Some((state, Instant::now()));
        pause
    }

    fn reset(&mut self, _: &Config, _: &Config) {
        *self = Self::default();
    }
}

/// Judges what sessions recalled, and forgets. It runs no model, so no budget delays a withdrawal.
#[derive(Default)]
pub struct CollectorLoop {
    last_forgetting: Option<Instant>,
}

impl ControlLoop for CollectorLoop {
    fn round(&mut self, workspace: &mut Workspace, failures: &mut Failures) -> Duration {
        let pause = workspace.config.regularization.rollout.check_every();
        // While the pipeline catches up, sessions would be judged by their first steps.
        if workspace.catalog.mailbox().is_catching_up().unwrap_or(true) {
            return pause;
        }
        let has_more = failures.note("judge what was recalled", judge_servings(workspace)) == Some(true);
        if self.last_forgetting.is_none_or(|last| last.elapsed() >= FORGET_EVERY) {
            failures.note("forget", forget(workspace));
            self.last_forgetting = Some(Instant::now());
        }
        if has_more { Duration::ZERO } else { pause }
    }

    fn reset(&mut self, _: &Config, _: &Config) {}
}

/// Remembers and scores sessions, and rests so that this takes no more than `models.cores` of the time.
pub struct EmbedderLoop {
    service: Arc<Service>,
    embedders: [(&'static str, Embedder); 3],
    models: Option<Box<dyn Models>>,
    /// The work so far has used up the budget until this time.
    paid_until: Instant,
}

impl EmbedderLoop {
    pub fn new(service: Arc<Service>) -> Self {
        let jobs = [
            ("remember new sessions", EmbeddingJob::RememberAtOnce),
            ("remember settled sessions", EmbeddingJob::RememberSettled),
            ("score sessions", EmbeddingJob::Score),
        ];
        let embedders = jobs.map(|(task, job)| (task, Embedder::new(job, EMBEDDER_PASS_TIMEOUT).in_small_pages()));
        Self { service, embedders, models: None, paid_until: Instant::now() }
    }
}

impl ControlLoop for EmbedderLoop {
    fn round(&mut self, workspace: &mut Workspace, failures: &mut Failures) -> Duration {
        let settings = workspace.config.harness.models.clone();
        let rest_for = |work: Duration| work.div_f64(settings.cores.0.max(1e-6));
        let is_resting = self.paid_until > Instant::now() + rest_for(EMBEDDER_BURST);
        if is_resting || settings.cores.0 == 0.0 || workspace.catalog.mailbox().is_catching_up().unwrap_or(true) {
            return EMBEDDER_POLL;
        }
        let models = self.models.get_or_insert_with(|| (self.service.start_models)(&settings));
        let began = Instant::now();
        let mut pause = EMBEDDER_POLL;
        for (task, embedder) in &mut self.embedders {
            pause = match failures.note(task, embed_page(workspace, embedder, models.as_mut())) {
                Some(true) => Duration::ZERO,
                None if !pause.is_zero() => EMBEDDER_AFTER_FAILURE,
                _ => pause,
            };
        }
        self.paid_until = self.paid_until.max(began) + rest_for(began.elapsed());
        pause
    }

    fn reset(&mut self, old: &Config, new: &Config) {
        self.models.take_if(|_| old.harness.models != new.harness.models);
    }

    fn longest_step(&self) -> Duration {
        LONGEST_MODEL_STEP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_task_that_fails_three_times_in_a_row_is_reported() {
        let mut failures = Failures::default();
        for outcome in [Err("full"), Err("full"), Ok(()), Err("full"), Err("locked")] {
            failures.note("check", outcome);
            failures.note("other", Ok::<_, &str>(()));
            assert_eq!(failures.lasting(), None);
        }
        failures.note("check", Err::<(), _>("locked"));
        assert_eq!(failures.lasting().unwrap(), "cannot check: locked");
    }
}
