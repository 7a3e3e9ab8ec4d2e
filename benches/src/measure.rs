//! Time, CPU and memory of a command together with its children, from `/proc`.

use std::fs::read_to_string;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// The unit of the times in `/proc/PID/stat`, which Linux fixes.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Measurement {
    pub report: serde_json::Value,
    pub accepted: u64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// The command must print JSON with `accepted`.
pub fn measure(command: &mut Command) -> Result<Measurement> {
    let cpu_before = cpu_seconds_of_children()?;
    let started = Instant::now();
    let child = command.stdout(Stdio::piped()).spawn()?;
    let id = child.id().to_string();
    let has_ended = AtomicBool::new(false);
    let (output, seconds, (peak_kib, sampled_cpu)) = std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = 0;
            let mut cpu_seconds = 0.0f64;
            while !has_ended.load(Ordering::Relaxed) {
                // The kernel's high-water mark catches a spike between two samples.
                peak = peak.max(tree_kib(&id)).max(status_kib(&id, "VmHWM:"));
                cpu_seconds = cpu_seconds.max(tree_cpu_seconds(&id));
                std::thread::sleep(SAMPLE_EVERY);
            }
            (peak, cpu_seconds)
        });
        let output = child.wait_with_output();
        let seconds = started.elapsed().as_secs_f64();
        has_ended.store(true, Ordering::Relaxed);
        (output, seconds, sampler.join().expect("the sampler does not panic"))
    });
    let output = output?;
    ensure!(output.status.success(), "it ended with {}", output.status);
    ensure!(peak_kib > 0, "its memory could not be read");
    let report: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    Ok(Measurement {
        accepted: report["accepted"].as_u64().context("it reported no count")?,
        seconds,
        // The kernel's sum leaves out a child that the command did not wait for, such as Flink's JVM.
        cpu_seconds: sampled_cpu.max(cpu_seconds_of_children()? - cpu_before),
        peak_mib: peak_kib as f64 / 1024.0,
        report,
    })
}

/// Into the data folder of `site`. It must accept just this many steps.
pub fn ingest(site: &Path, source: &str, options: &[&str], steps: u64) -> Result<Measurement> {
    let run =
        measure(crate::rrsi_in(site)?.args(["ingest", source, "--format", "json"]).args(options)).context("rrsi")?;
    ensure!(run.accepted == steps, "rrsi accepted {} steps of {steps}", run.accepted);
    Ok(run)
}

pub fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share) as usize).min(values.len() - 1)]
}

/// Zero for a process that has just ended.
pub fn status_kib(id: &str, field: &str) -> u64 {
    let status = read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

pub fn tree_kib(id: &str) -> u64 {
    status_kib(id, "VmRSS:") + children(id).iter().map(|child| tree_kib(child)).sum::<u64>()
}

/// Each thread lists only those that it started.
pub fn children(id: &str) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let lists: String = threads.flat_map(|thread| read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().map(str::to_owned).collect()
}

/// Of the process and all below it, those that have ended too.
pub fn tree_cpu_seconds(id: &str) -> f64 {
    let stat = read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let own: f64 = fields.skip(11).take(4).filter_map(|ticks| ticks.parse::<f64>().ok()).sum();
    own / TICKS_PER_SECOND + children(id).iter().map(|child| tree_cpu_seconds(child)).sum::<f64>()
}

/// `cutime` and `cstime`, the 14th and 15th fields after the command's name.
fn cpu_seconds_of_children() -> Result<f64> {
    let stat = read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}
