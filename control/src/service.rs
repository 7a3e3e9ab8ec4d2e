//! Control as a process. Each duty has its own thread and query runner, so that a long
//! reflection cannot delay a rollback, a lease or a proposer.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rrsi_model::config::{Config, ModelSettings};
use rrsi_model::models::Models;
use rrsi_model::query::Sql;
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;

use crate::delivery::Courier;
use crate::{Control, Result, Study, Work};

const DESK_POLL: Duration = Duration::from_millis(100);
const DESK_ROUND: Duration = Duration::from_secs(1);
const COURIER_POLL: Duration = Duration::from_millis(500);
/// With no new step or decision, time alone changes little.
const IDLE_REFLECTION: Duration = Duration::from_mins(10);
const FORGET_EVERY: Duration = Duration::from_mins(10);
const STUDY_POLL: Duration = Duration::from_millis(500);
const STUDY_PATIENCE: Duration = Duration::from_mins(5);
/// So much work may be done at once after a rest, which lets a few new sessions be recalled without delay.
const STUDY_BURST: Duration = Duration::from_secs(2);
const AFTER_FAILURE: Duration = Duration::from_secs(30);
/// Enough to end a regression suite. A duty in a long query has nothing to tidy.
const GRACE: Duration = Duration::from_secs(1);

/// One round of a duty, which is told whether the config is new. Returns how long to wait before the next.
type Duty<S> = Box<dyn FnMut(&mut Control<S>, bool) -> Duration + Send>;

/// Runs until `configs` ends, each time under the newest of them. The caller then ends the process.
pub fn run<S: Sql + Send + 'static>(
    folder: &Folder,
    config_folder: Option<PathBuf>,
    mut configs: impl Iterator<Item = Arc<Config>>,
    runner: impl Fn(&Arc<Config>) -> S,
    models: impl Fn(&ModelSettings) -> Box<dyn Models> + Send + 'static,
) -> Result<()> {
    let Some(first) = configs.next() else { return Ok(()) };
    let (mut threads, mut updates) = (Vec::new(), Vec::new());
    for duty in [desk(), judge(), reflector(), courier(), keeper(), student(models)] {
        let mut control = Control::new(Arc::clone(&first), Catalog::open(folder)?, runner(&first));
        control.config_folder.clone_from(&config_folder);
        let (update, updated) = mpsc::channel();
        threads.push(std::thread::spawn(move || repeat(duty, control, &updated)));
        updates.push(update);
    }
    for config in configs {
        // A thread is gone only if it has panicked, which ends the process.
        updates.iter().for_each(|update| drop(update.send((Arc::clone(&config), runner(&config)))));
    }
    drop(updates);
    let deadline = Instant::now() + GRACE;
    while threads.iter().any(|thread| !thread.is_finished()) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn repeat<S: Sql>(mut duty: Duty<S>, mut control: Control<S>, updates: &Receiver<(Arc<Config>, S)>) {
    let mut has_new_config = true;
    loop {
        let pause = duty(&mut control, std::mem::take(&mut has_new_config));
        match updates.recv_timeout(pause) {
            Ok(update) => {
                let (config, sql) = updates.try_iter().last().unwrap_or(update);
                control.reconfigure(config, sql);
                has_new_config = true;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Logs a failure, unless it only repeats the last.
#[derive(Default)]
struct Complaints(Option<String>);

impl Complaints {
    fn note(&mut self, what: &str, outcome: Result<()>) {
        let problem = outcome.err().map(|error| error.to_string());
        if let Some(problem) = problem.as_ref().filter(|problem| self.0.as_ref() != Some(problem)) {
            tracing::error!("cannot {what}: {problem}");
        }
        self.0 = problem;
    }
}

/// Answers requests, and moves on what has been waiting.
fn desk<S: Sql>() -> Duty<S> {
    let (mut next_round, mut complaints) = (Instant::now(), <[Complaints; 4]>::default());
    Box::new(move |control, has_new_config| {
        let answered = control.answer_next();
        let has_answered = matches!(answered, Ok(true));
        complaints[0].note("answer a request", answered.map(drop));
        if has_answered || has_new_config || Instant::now() >= next_round {
            complaints[1].note("retry a queued suggestion", control.retry_put_off().map(drop));
            complaints[2].note("start a rollout", control.start_rollouts());
            complaints[3].note("write a report", control.escalate_refusals());
            next_round = Instant::now() + DESK_ROUND;
        }
        if has_answered { Duration::ZERO } else { DESK_POLL }
    })
}

fn judge<S: Sql>() -> Duty<S> {
    let mut complaints = Complaints::default();
    Box::new(move |control, _| {
        complaints.note("check a rollout", control.check_rollouts());
        control.config.regularization.rollout.shortest_check()
    })
}

fn reflector<S: Sql>() -> Duty<S> {
    let (mut last, mut complaints) = (None, <[Complaints; 5]>::default());
    Box::new(move |control, has_new_config| {
        let state =
            control.snapshot().and_then(|now| Ok((now.commit, now.journal, control.catalog.is_catching_up()?))).ok();
        let is_idle = last.is_some_and(|(seen, at): (_, Instant)| seen == state && at.elapsed() < IDLE_REFLECTION);
        if has_new_config || !is_idle {
            if state.is_none_or(|(.., is_catching_up)| !is_catching_up) {
                let mut reflection = control.reflect();
                let broken = reflection.as_mut().ok().and_then(|reflection| reflection.template_errors.pop());
                let undrafted = reflection.as_mut().ok().and_then(|reflection| reflection.drafting_error.take());
                complaints[4].note("draft lessons", undrafted.map_or(Ok(()), Err));
                complaints[0].note("reflect", reflection.map(drop));
                complaints[3].note("tune its own settings", control.tune().map(drop));
                complaints[1].note("use a template", broken.map_or(Ok(()), |error| Err(error.into())));
            }
            complaints[2].note("look for alerts", control.raise_alerts());
            last = Some((state, Instant::now()));
        }
        Duration::from_secs(control.config.harness.reflect_seconds.get().into())
    })
}

/// Judges what sessions recalled, and forgets. It runs no model, so no budget delays a withdrawal.
fn keeper<S: Sql>() -> Duty<S> {
    let (mut next_forgetting, mut complaints) = (Instant::now(), <[Complaints; 2]>::default());
    Box::new(move |control, _| {
        // Or sessions would be judged by their first steps.
        let is_current = control.catalog.is_catching_up().is_ok_and(|is_catching_up| !is_catching_up);
        let judged = if is_current { control.judge_servings() } else { Ok(false) };
        let has_more = matches!(judged, Ok(true));
        complaints[0].note("judge what was recalled", judged.map(drop));
        if is_current && Instant::now() >= next_forgetting {
            complaints[1].note("forget", control.forget().map(drop));
            next_forgetting = Instant::now() + FORGET_EVERY;
        }
        if has_more { Duration::ZERO } else { control.config.regularization.rollout.check_every() }
    })
}

/// Remembers and scores sessions, and rests so that this takes no more than `models.cores` of the time.
fn student<S: Sql>(start: impl Fn(&ModelSettings) -> Box<dyn Models> + Send + 'static) -> Duty<S> {
    let mut studies = [Work::RememberAtOnce, Work::RememberSettled, Work::Score]
        .map(|work| (Study::new(work, STUDY_PATIENCE).in_small_pages(), Complaints::default()));
    let (mut running, mut paid_until) = (None::<(ModelSettings, Box<dyn Models>)>, Instant::now());
    Box::new(move |control, _| {
        let settings = control.config.harness.models.clone();
        let rest_for = |work: Duration| work.div_f64(settings.cores.0.max(1e-6));
        let is_resting = paid_until > Instant::now() + rest_for(STUDY_BURST);
        if is_resting || settings.cores.0 == 0.0 || control.catalog.is_catching_up().unwrap_or(true) {
            return STUDY_POLL;
        }
        running.take_if(|(known, _)| *known != settings);
        let (_, models) = running.get_or_insert_with(|| (settings.clone(), start(&settings)));
        let (began, mut pause) = (Instant::now(), STUDY_POLL);
        for (study, complaints) in &mut studies {
            let outcome = control.study(study, models.as_mut());
            pause = match outcome {
                Ok(true) => Duration::ZERO,
                Err(_) if !pause.is_zero() => AFTER_FAILURE,
                _ => pause,
            };
            complaints.note("remember or score sessions", outcome.map(drop));
        }
        paid_until = paid_until.max(began) + rest_for(began.elapsed());
        pause
    })
}

fn courier<S: Sql>() -> Duty<S> {
    let (mut courier, mut complaints) = (None, Complaints::default());
    Box::new(move |control, has_new_config| {
        let mut deliver = || {
            let mut current = courier
                .take()
                .filter(|_| !has_new_config)
                .map_or_else(|| Courier::new(&control.config.harness.notify), Ok)?;
            let outcome = current.deliver(&control.catalog);
            courier = Some(current);
            outcome
        };
        complaints.note("deliver alerts", deliver());
        COURIER_POLL
    })
}
