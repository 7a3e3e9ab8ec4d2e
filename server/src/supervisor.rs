//! Keeps one process of control running, and hands it each config.
//!
//! The process reports on its loops every second. It is restarted if it ends, falls silent, or has a loop that hangs.
//! Its problem is listed until every loop of the next process has finished a round.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rrsi_control::service::{ControlRole, LoopStatus, REPORT_EVERY};
use rrsi_store::catalog::Catalog;
use rrsi_support::backoff::Backoff;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use crate::server::Part;
use crate::{Server, alarm};

const LONGEST_RESTART_WAIT: Duration = Duration::from_secs(30);
const MISSED_REPORTS: u32 = 15;
/// How long control may take to end once its input has.
const GRACE: Duration = Duration::from_secs(3);

/// A process that has not ended, and makes no progress.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Hang(String);

fn part_of(role: ControlRole) -> Part {
    match role {
        ControlRole::Regulator => Part::Control,
        ControlRole::Reflector => Part::Reflector,
    }
}

pub async fn run(server: Arc<Server>, role: ControlRole) {
    let mut backoff = Backoff::up_to(LONGEST_RESTART_WAIT);
    count_restarts(&server, role.name(), 0);
    loop {
        let started = Instant::now();
        let Err(error) = run_once(&server, role).await else { return };
        if started.elapsed() > LONGEST_RESTART_WAIT {
            backoff.reset();
        }
        let consequence = match role {
            ControlRole::Regulator => "every session gets the promoted config until it is back",
            ControlRole::Reflector => "nothing is suggested until it is back",
        };
        server.note_problem(part_of(role), Some(format!("{error:#}; {consequence}")));
        count_restarts(&server, role.name(), 1);
        let shared = Arc::clone(&server);
        if let Ok(Err(error)) =
            tokio::task::spawn_blocking(move || after_failure(&shared, role, error.is::<Hang>())).await
        {
            tracing::error!(%role, "cannot record that the {role} is down: {error}");
        }
        tokio::select! {
            () = tokio::time::sleep(backoff.next_wait()) => {}
            () = server.stopping() => return,
        }
    }
}

fn count_restarts(server: &Server, name: &str, count: u64) {
    *server.restarts.lock().entry(name.to_owned()).or_default() += count;
}

fn after_failure(server: &Server, role: ControlRole, has_hung: bool) -> Result<()> {
    if role == ControlRole::Regulator {
        // They would lapse by themselves, but there is no reason to wait for that.
        Catalog::open(&server.context().folder)?.mailbox().end_leases()?;
    }
    // A hang has lasted by the time that it is seen, though its problem may be listed only for a moment.
    let mut problems = server.all_problems();
    problems.retain(|part, _| has_hung && part == part_of(role).name());
    alarm::tell(server, &problems)
}

/// Succeeds only when `serve` stops.
async fn run_once(server: &Server, role: ControlRole) -> Result<()> {
    let context = server.context();
    let mut command = context.helper("control");
    command.arg(role.name()).arg("--data").arg(context.folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    command.args(context.config_path.iter().flat_map(|path| ["--config".as_ref(), path.as_os_str()]));
    // In a group of its own, so that Ctrl-C reaches only `serve`, which then ends things in order.
    command.process_group(0);
    let mut child =
        Command::from(command).kill_on_drop(true).spawn().with_context(|| format!("cannot start the {role}"))?;
    let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    tokio::select! {
        biased;
        () = server.stopping() => {}
        status = child.wait() => return Err(anyhow!("the {role} has ended ({})", status?)),
        Err(error) = send_configs(server, input) => return Err(error.context(format!("the {role} does not take its config"))),
        Err(error) = read_reports(server, role, output) => return Err(error),
    }
    if timeout(GRACE, child.wait()).await.is_err() {
        drop(child.kill().await);
    }
    Ok(())
}

async fn send_configs(server: &Server, mut input: ChildStdin) -> Result<()> {
    let mut contexts = server.context.subscribe();
    loop {
        let line = serde_json::to_string(&contexts.borrow_and_update().config_files)? + "\n";
        input.write_all(line.as_bytes()).await?;
        contexts.changed().await?;
    }
}

/// Succeeds when the process closes its output, as it does by ending.
async fn read_reports(server: &Server, role: ControlRole, output: ChildStdout) -> Result<()> {
    let longest_silence = MISSED_REPORTS * REPORT_EVERY;
    let silent = |_| Hang(format!("the {role} has not reported for {} s", longest_silence.as_secs()));
    let mut lines = BufReader::new(output).lines();
    let mut counted = BTreeMap::new();
    while let Some(line) = timeout(longest_silence, lines.next_line()).await.map_err(silent)?? {
        let loops: Vec<LoopStatus> = serde_json::from_str(&line)?;
        for LoopStatus { name, restarts, hung_seconds, .. } in &loops {
            count_restarts(server, name, restarts - counted.insert(name.clone(), *restarts).unwrap_or(0));
            if let Some(seconds) = hung_seconds {
                return Err(Hang(format!("the {role}'s loop `{name}` has made no progress for {seconds} s")).into());
            }
        }
        let failure = loops.iter().find_map(|status| Some((&status.name, status.failure.as_ref()?)));
        let problem = failure.map(|(name, failure)| format!("the {role}'s loop `{name}` keeps failing: {failure}"));
        if problem.is_some() || loops.iter().all(|status| status.has_finished_a_round) {
            server.note_problem(part_of(role), problem);
        }
    }
    Ok(())
}
