//! The user's regression suite, run on the promoted config and then on the candidate.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rrsi_config::{ConfigVersion, Share, Suite, is_setting};
use rrsi_judge::rollout::Moments;
use rrsi_model::record::DEFAULT_LABEL;
use rrsi_model::text::one_line;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;

const MAX_REPLY_BYTES: u64 = 16 << 20;
const POLL: Duration = Duration::from_millis(50);

pub fn endpoint(suite: &Suite) -> Result<Option<Endpoint>, String> {
    suite.url.as_ref().map(|url| Endpoint::new("suite", url, &suite.headers, timeout(suite))).transpose()
}

fn timeout(suite: &Suite) -> Duration {
    Duration::from_secs(suite.timeout_seconds.get().into())
}

pub struct Job {
    pub suite: Suite,
    pub folder: Option<PathBuf>,
    pub suggestion_id: String,
    /// The promoted one, and the candidate.
    pub configs: [ConfigVersion; 2],
    pub sample_size: u32,
}

#[derive(Debug, PartialEq)]
pub enum SuiteProgress {
    Running,
    Passed { base_version: String },
    Failed(String),
    Broken(String),
}

#[derive(Deserialize)]
struct SuiteReply {
    cases: Vec<SuiteCase>,
}

#[derive(Deserialize)]
struct SuiteCase {
    capability: Option<String>,
    score: Share,
}

type Scores = BTreeMap<String, Moments>;

impl Job {
    fn run(&self, is_cancelled: &AtomicBool) -> Result<SuiteProgress, String> {
        let [base, candidate] = &self.configs;
        let before = self.score(base, is_cancelled)?;
        let after = self.score(candidate, is_cancelled)?;
        let harm = regression(&before, &after, self.suite.max_fall.0);
        Ok(harm.map_or(SuiteProgress::Passed { base_version: base.version.clone() }, SuiteProgress::Failed))
    }

    fn score(&self, config: &ConfigVersion, is_cancelled: &AtomicBool) -> Result<Scores, String> {
        // Both runs get one seed, so that a suite that samples can pick the same cases.
        let seed: u64 = self.suggestion_id.trim_start_matches('s').parse().unwrap_or_default();
        let request = json!({
            "agent": config.agent, "suggestion_id": self.suggestion_id, "version": config.version,
            "config": config.as_served(), "sample_size": self.sample_size, "seed": seed,
        });
        let reply = match endpoint(&self.suite)? {
            Some(endpoint) => read_reply(
                endpoint.post(&request, &format!("{}-{}", self.suggestion_id, config.version))?.into_reader(),
            ),
            None => self.run_command(&request, is_cancelled).map_err(|error| error.to_string()).and_then(read_reply),
        }?;
        let mut scores = Scores::new();
        for SuiteCase { capability, score } in reply.cases {
            let sum = scores.entry(capability.unwrap_or_else(|| DEFAULT_LABEL.into())).or_default();
            *sum = sum.plus(Moments::of(score.0));
        }
        if scores.is_empty() { Err("it returned no cases".into()) } else { Ok(scores) }
    }

    /// Through files, so that a command that reads nothing or writes much cannot block.
    fn run_command(&self, request: &Value, is_cancelled: &AtomicBool) -> std::io::Result<std::fs::File> {
        let mut input = tempfile::tempfile()?;
        let mut output = tempfile::tempfile()?;
        writeln!(input, "{request}")?;
        input.rewind()?;
        let program = &self.suite.command[0];
        let deadline = Instant::now() + timeout(&self.suite);
        let mut command = Command::new(program);
        command.args(&self.suite.command[1..]).stdin(input).stdout(output.try_clone()?).process_group(0);
        // They may hold the admin's token.
        let settings = std::env::vars_os().map(|(name, _)| name).filter(|name| name.to_str().is_some_and(is_setting));
        settings.for_each(|name| _ = command.env_remove(name));
        let folder = self.folder.as_deref().unwrap_or(".".as_ref());
        let mut child = command
            .current_dir(folder)
            .spawn()
            .map_err(|error| std::io::Error::other(format!("cannot start {program}: {error}")))?;
        let problem = loop {
            match child.try_wait()? {
                Some(status) if status.success() => return output.rewind().map(|()| output),
                Some(status) => return Err(std::io::Error::other(format!("it ended with {status}"))),
                None if is_cancelled.load(Ordering::Relaxed) => break "it was cancelled".into(),
                None if Instant::now() > deadline => {
                    break format!("it passed its limit of {} s", self.suite.timeout_seconds);
                }
                None if output.metadata()?.len() > MAX_REPLY_BYTES => break too_long(),
                None => std::thread::sleep(POLL),
            }
        };
        kill_process_group(Pid::from_child(&child), Signal::KILL)?;
        child.wait()?;
        Err(std::io::Error::other(problem))
    }
}

fn too_long() -> String {
    format!("its reply is over the limit of {} MiB", MAX_REPLY_BYTES >> 20)
}

fn read_reply(reply: impl Read) -> Result<SuiteReply, String> {
    let mut bytes = Vec::new();
    reply.take(MAX_REPLY_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_REPLY_BYTES {
        return Err(too_long());
    }
    let expected = r#"{"cases": [{"capability": NAME, "score": 0 to 1}]}"#;
    serde_json::from_slice(&bytes)
        .map_err(|error| format!("its reply is not {expected}: {}", one_line(&error.to_string(), 200)))
}

/// A case that has no score any more may be one that the candidate broke.
fn regression(before: &Scores, after: &Scores, max_fall: f64) -> Option<String> {
    before.iter().find_map(|(capability, old)| {
        let new = after.get(capability).copied().unwrap_or_default();
        let name = one_line(capability, 80);
        if new.count < old.count {
            return Some(format!("{name} has {} scored cases, down from {}", new.count, old.count));
        }
        // Less a rounding error, so that a fall of just the limit passes.
        let has_fallen = new.mean() < old.mean() * (1.0 - max_fall) - 1e-9;
        has_fallen.then(|| format!("{name} fell from {:.3} to {:.3}, over {} cases", old.mean(), new.mean(), new.count))
    })
}

struct Run {
    thread: Option<JoinHandle<SuiteProgress>>,
    is_cancelled: Arc<AtomicBool>,
    has_process: bool,
}

/// No command outlives the wish for its result.
impl Drop for Run {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        drop(self.thread.take().filter(|_| self.has_process).map(JoinHandle::join));
    }
}

/// By suggestion. A suite takes long, so each runs on its own thread.
#[derive(Default)]
pub struct Runs(HashMap<String, Run>);

impl Runs {
    pub fn start(&mut self, job: Job) {
        let id = job.suggestion_id.clone();
        let has_process = job.suite.url.is_none();
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_cancelled);
        let thread = std::thread::spawn(move || job.run(&flag).unwrap_or_else(SuiteProgress::Broken));
        self.0.insert(id, Run { thread: Some(thread), is_cancelled, has_process });
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    /// A result is given once.
    pub fn progress(&mut self, id: &str) -> Option<SuiteProgress> {
        let Some(finished) = self.0.get_mut(id)?.thread.take_if(|thread| thread.is_finished()) else {
            return Some(SuiteProgress::Running);
        };
        self.0.remove(id);
        Some(finished.join().unwrap_or_else(|_| SuiteProgress::Broken("its thread panicked".into())))
    }

    pub fn keep_only(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.0.retain(|id, _| is_wanted(id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scores(capabilities: &[(&str, f64, f64)]) -> Scores {
        let moments = |count: f64, mean: f64| Moments { count, sum: count * mean, sum_of_squares: 0.0 };
        capabilities.iter().map(|(name, count, mean)| (name.to_string(), moments(*count, *mean))).collect()
    }

    #[test]
    fn any_capability_down_over_two_percent_or_short_of_cases_is_a_regression() {
        let against = |after| regression(&scores(&[("a", 50.0, 1.0), ("b", 10.0, 0.5)]), &scores(after), 0.02);
        assert_eq!(against(&[("a", 50.0, 0.98), ("b", 10.0, 0.49)]), None);
        assert_eq!(
            against(&[("a", 50.0, 1.0), ("b", 10.0, 0.48)]).unwrap(),
            "b fell from 0.500 to 0.480, over 10 cases"
        );
        assert_eq!(against(&[("a", 50.0, 1.0)]).unwrap(), "b has 0 scored cases, down from 10");
    }
}
