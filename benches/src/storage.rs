//! What a step takes on disk in each tier, and how long compaction, a check, a backup and a restore take.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::measure::ingest;
use crate::rrsi_in;
use crate::workload::Workload;

const STEPS: u64 = 2_000_000;

/// Its report, and the seconds that it took.
fn time(site: &Path, arguments: &[&str]) -> Result<(Value, f64)> {
    let began = Instant::now();
    let output = rrsi_in(site)?.args(arguments).args(["--format", "json"]).output()?;
    ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok((serde_json::from_slice(&output.stdout)?, began.elapsed().as_secs_f64()))
}

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let site = scratch.path();
    let ingest_seconds = ingest(site, &Workload::of(STEPS).write_folder(&site.join("log"))?, &[], STEPS)?.seconds;
    let show_size = |tier: &str| {
        let query = "SELECT sum(bytes) AS total, sum(bytes) FILTER (WHERE kind LIKE '%panes') AS sums, count(*) AS files FROM files";
        let size = time(site, &["sql", query])?.0[0].take();
        let per_step = |part: &str| anyhow::Ok(size[part].as_f64().context("there are no files")? / STEPS as f64);
        println!(
            "{tier:10} {:.0} bytes a step in {} files; {:.1} of them are sums",
            per_step("total")?,
            size["files"],
            per_step("sums")?
        );
        anyhow::Ok(())
    };
    show_size("hot")?;
    println!("ingest     {ingest_seconds:.1} s");
    for command in
        [&["compact", "--all"][..], &["verify"], &["backup", "backup"], &["restore", "backup", "--data", "restored"]]
    {
        let (_, seconds) = time(site, command)?;
        println!("{:10} {seconds:.1} s, {:.2} times that", command[0], seconds / ingest_seconds);
    }
    show_size("compacted")
}
