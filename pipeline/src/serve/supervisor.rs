//! Keeps the control process running, and hands it each config.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rrsi_store::catalog::Catalog;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};

use super::server::{Part, Server};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// How long control may take to end once its input has.
const GRACE: Duration = Duration::from_secs(3);

pub async fn run(server: Arc<Server>) {
    let mut wait = FIRST_WAIT;
    loop {
        let started = Instant::now();
        let Err(error) = run_once(&server).await else { return };
        wait = if started.elapsed() > LONGEST_WAIT { FIRST_WAIT } else { wait };
        server.note_problem(
            Part::Control,
            Some(format!("{error:#}; every session gets the promoted config until it is back")),
        );
        // The leases would lapse by themselves, but there is no reason to wait for that.
        let folder = server.site().folder;
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || Catalog::open(&folder)?.end_leases()).await {
            tracing::error!("the splits go on until their leases lapse: {error}");
        }
        tokio::select! {
            () = tokio::time::sleep(wait) => wait = (2 * wait).min(LONGEST_WAIT),
            () = server.stopping() => return,
        }
    }
}

/// Succeeds only when `serve` stops.
async fn run_once(server: &Server) -> Result<()> {
    let site = server.site();
    let mut command = site.helper("control");
    // In a group of its own, so that Ctrl-C reaches only `serve`, which then ends things in order.
    command.arg("--data").arg(site.folder.path()).stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0);
    command.args(site.config_path.iter().flat_map(|path| ["--config".as_ref(), path.as_os_str()]));
    let mut child = Command::from(command).kill_on_drop(true).spawn().context("cannot start control")?;
    let input = child.stdin.take().expect("it is piped");
    server.note_problem(Part::Control, None);
    tokio::select! {
        biased;
        () = server.stopping() => {}
        status = child.wait() => return Err(anyhow!("control has ended ({})", status?)),
        Err(error) = send_configs(server, input) => return Err(error.context("control does not take its config")),
    }
    if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
        drop(child.kill().await);
    }
    Ok(())
}

async fn send_configs(server: &Server, mut input: ChildStdin) -> Result<()> {
    let mut sites = server.site.subscribe();
    loop {
        let line = serde_json::to_string(&sites.borrow_and_update().config_files)? + "\n";
        input.write_all(line.as_bytes()).await?;
        sites.changed().await?;
    }
}
