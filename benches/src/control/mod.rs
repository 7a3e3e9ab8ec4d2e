//! What control costs with 100 rollouts at 10,000 steps a second, after a quiet day and after a busy one.

mod traffic;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rrsi_model::time::Time;
use serde_json::{Value, json};

use self::traffic::{AGENTS, Traffic};
use crate::measure::{children, tree_cpu_seconds, tree_kib};
use crate::server::Server;
use crate::{config_of, rrsi_in};

const STEPS_PER_SECOND: f64 = 10_000.0;
const QUIET_DAY_STEPS: u64 = 1_000_000;
const DAY_SO_FAR: Duration = Duration::from_hours(22);
const STEPS_PER_FILE: u64 = 5_000_000;
/// Before these, control sums the stored day.
const WARM_ROUNDS: usize = 2;
const PATIENCE: Duration = Duration::from_mins(5);
const LOOK_EVERY: Duration = Duration::from_millis(500);
const MAX_CORES: f64 = 0.1;
const MAX_RATIO: f64 = 1.5;
const MAX_SECONDS_TO_SUGGEST: f64 = 60.0;
/// The budget would let only a few start, and a tiny `alpha` keeps chance from ending any.
const REGULARIZATION: &str = "anchors: {budget: false}\nrollout: {alpha: 1e-6, settle_seconds: 30}";

#[derive(Args)]
pub struct Arguments {
    /// Steps as JSON lines, to be repeated [default: generated ones]
    logs: Vec<PathBuf>,
    /// Of the busy day
    #[arg(long, default_value_t = 50_000_000)]
    steps: u64,
    /// Of reflection, 30 seconds apart
    #[arg(long, default_value_t = 3)]
    rounds: usize,
}

struct Figures {
    cores: f64,
    cpu_seconds_per_round: f64,
    seconds_to_suggest: f64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let quiet = after_day_of(QUIET_DAY_STEPS, arguments)?;
    let busy = after_day_of(arguments.steps, arguments)?;
    let ratio = busy.cpu_seconds_per_round / quiet.cpu_seconds_per_round;
    println!("a round costs {ratio:.2} times as much");
    println!("targets: {MAX_RATIO} times, {MAX_CORES} cores, and a suggestion in {MAX_SECONDS_TO_SUGGEST} s");
    let meets_targets =
        ratio <= MAX_RATIO && busy.cores < MAX_CORES && busy.seconds_to_suggest < MAX_SECONDS_TO_SUGGEST;
    ensure!(meets_targets, "a target was missed");
    Ok(())
}

fn after_day_of(steps: u64, arguments: &Arguments) -> Result<Figures> {
    let site = tempfile::tempdir()?;
    let mut traffic = Traffic::read(&arguments.logs)?;
    start_rollouts(site.path(), &traffic)?;
    store_day(site.path(), steps, &mut traffic)?;
    let log = File::create(site.path().join("live/steps.jsonl"))?;
    let server = Server::start(site.path(), "live")?;
    let [is_faulty, has_ended] = [(); 2].map(|()| AtomicBool::new(false));
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| send(&mut traffic, &server, log, &is_faulty, &has_ended));
        let figures = watch(&server, arguments.rounds, &is_faulty);
        has_ended.store(true, Ordering::Relaxed);
        sender.join().expect("it does not panic").and(figures)
    })
}

fn ask(server: &Server, query: &str) -> Result<Value> {
    Ok(server.post("/v1/sql", &json!({"query": query}).to_string())?.0[0]["answer"].take())
}

/// Until the query's `answer` is accepted, which is then returned.
fn wait_for(server: &Server, query: &str, accept: impl Fn(&Value) -> bool) -> Result<Value> {
    let began = Instant::now();
    loop {
        let answer = ask(server, query)?;
        if accept(&answer) {
            return Ok(answer);
        }
        ensure!(began.elapsed() < PATIENCE, "`{query}` still gives {answer}");
        std::thread::sleep(LOOK_EVERY);
    }
}

fn all_rollouts_run(server: &Server) -> Result<()> {
    let running = "SELECT count(*) AS answer FROM rollouts WHERE status = 'running'";
    wait_for(server, running, |count| *count == AGENTS).map(drop)
}

fn start_rollouts(site: &Path, traffic: &Traffic) -> Result<()> {
    let retries = json!({"max_retries": {"type": "integer", "default": 0, "max": 3}});
    let mut tools = Value::from_iter(traffic.tools.iter().map(|tool| (tool, json!({}))));
    tools[&traffic.commonest_tool] = json!({"idempotent": true, "parameters": retries});
    let declared = json!({"parameters": {"temperature": {"type": "number", "default": 0.7}}, "tools": tools});
    let agents = Vec::from_iter((0..AGENTS).map(|number| format!("agent-{number}")));
    let tasks = json!({"agents": Value::from_iter(agents.iter().map(|agent| (agent, declared.clone())))});
    let config = config_of(site)?;
    std::fs::write(config.join("task_config.yaml"), tasks.to_string())?;
    std::fs::write(config.join("regularization.yaml"), REGULARIZATION)?;
    std::fs::create_dir(site.join("live"))?;
    let server = Server::start(site, "live")?;
    for agent in agents {
        let suggestion = json!({
            "agent": agent, "target_module": "agent", "action": "cool_down", "parameters": {"temperature": 0.2},
            "trigger": "a benchmark", "expected_gain": "none", "risk": "none", "verification": "score",
        });
        server.post("/v1/suggestions", &suggestion.to_string())?;
    }
    all_rollouts_run(&server)
}

fn store_day(site: &Path, steps: u64, traffic: &mut Traffic) -> Result<()> {
    let start = Time::now() - DAY_SO_FAR;
    let began = Instant::now();
    let mut written = 0;
    while written < steps {
        let path = site.join(format!("from-{written}.jsonl"));
        let mut log = BufWriter::with_capacity(1 << 20, File::create(&path)?);
        let end = steps.min(written + STEPS_PER_FILE);
        while written < end {
            let at = start + DAY_SO_FAR.mul_f64(written as f64 / steps as f64);
            written += traffic.write_next(at, None, false, &mut log)?;
        }
        log.flush()?;
        let output = rrsi_in(site)?.args(["ingest", "--format", "json"]).arg(&path).output()?;
        ensure!(output.status.success(), "ingest failed: {}", String::from_utf8_lossy(&output.stderr));
        std::fs::remove_file(path)?;
    }
    println!("{written} steps in the last day, written and stored in {:.0} s", began.elapsed().as_secs_f64());
    Ok(())
}

/// Each session asks for its config, and then logs all its steps at once.
fn send(
    traffic: &mut Traffic,
    server: &Server,
    mut log: File,
    is_faulty: &AtomicBool,
    has_ended: &AtomicBool,
) -> Result<()> {
    let began = Instant::now();
    let mut sent = 0;
    let mut lines = Vec::new();
    while !has_ended.load(Ordering::Relaxed) {
        let due = Duration::from_secs_f64(sent as f64 / STEPS_PER_SECOND);
        ensure!(began.elapsed() < due + Duration::from_secs(15), "the sender has fallen behind");
        std::thread::sleep(due.saturating_sub(began.elapsed()));
        let (agent, id) = traffic.upcoming();
        let context = json!({"context": {"targetingKey": id}}).to_string();
        let (flag, _) = server.post(&format!("/ofrep/v1/evaluate/flags/agent-{agent}"), &context)?;
        let is_faulty = agent == 0 && is_faulty.load(Ordering::Relaxed);
        sent += traffic.write_next(Time::now(), flag["variant"].as_str(), is_faulty, &mut lines)?;
        log.write_all(&lines)?;
        lines.clear();
    }
    Ok(())
}

fn process_of(server: &Server, role: &str) -> Result<String> {
    let has_role =
        |id: &String| std::fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|line| line.contains(role));
    children(&server.process.id().to_string()).into_iter().find(has_role).with_context(|| format!("no {role} runs"))
}

fn watch(server: &Server, rounds: usize, is_faulty: &AtomicBool) -> Result<Figures> {
    let found_at = "SELECT max(found_at) AS answer FROM last_findings";
    let mut last = ask(server, found_at)?;
    let mut pass_rounds = |rounds: usize| {
        (0..rounds).try_for_each(|_| wait_for(server, found_at, |time| *time != last).map(|time| last = time))
    };
    pass_rounds(WARM_ROUNDS)?;
    let processes = [process_of(server, "reflector")?, process_of(server, "regulator")?];
    let cpu_seconds = || processes.each_ref().map(|id| tree_cpu_seconds(id));
    let (began, before) = (Instant::now(), cpu_seconds());
    pass_rounds(rounds)?;
    let (seconds, after) = (began.elapsed().as_secs_f64(), cpu_seconds());
    let [reflector, regulator] = [0, 1].map(|place| after[place] - before[place]);
    all_rollouts_run(server)?;

    let suggested = "SELECT count(*) AS answer FROM suggestions WHERE trigger LIKE '%new gateway%'";
    is_faulty.store(true, Ordering::Relaxed);
    let fault_began = Instant::now();
    wait_for(server, suggested, |count| *count != 0)?;
    let figures = Figures {
        cores: (reflector + regulator) / seconds,
        cpu_seconds_per_round: (reflector + regulator) / rounds as f64,
        seconds_to_suggest: fault_began.elapsed().as_secs_f64(),
    };
    let problems = server.get("/healthz")?["problems"].take();
    println!(
        "  control takes {:.3} cores and {} MiB; a round {:.2} CPU seconds, {:.2} of them the reflector's; a suggestion after {:.0} s; problems: {problems}",
        figures.cores,
        processes.iter().map(|id| tree_kib(id)).sum::<u64>() >> 10,
        figures.cpu_seconds_per_round,
        reflector / rounds as f64,
        figures.seconds_to_suggest
    );
    Ok(figures)
}
