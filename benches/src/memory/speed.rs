//! Times the model, and `/v1/recall` with every memory in the one scope that is asked for.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rrsi_config::ModelSettings;
use rrsi_memory::embedder::store_memory;
use rrsi_memory::episode::Episode;
use rrsi_memory::models::Models;
use rrsi_memory::recall::{Memory, Vector};
use rrsi_model::time::{DAY, Time};
use rrsi_store::catalog::Catalog;
use rrsi_store::folder::Folder;
use serde_json::json;

use crate::measure::{percentile, tree_kib};
use crate::server::Server;

const MEMORIES: usize = 100_000;
/// Embedding them all would take half an hour, so each of these is stored many times, a little moved.
const TASKS: usize = 500;
const REQUESTS: usize = 500;
const MAX_MS: f64 = 50.0;
/// Each is one token.
const WORDS: &str = "find send cancel book the a my last order flight hotel bill report file meeting for from to with today week \
                     customer price city team budget list check update new email address table change return seat card";

fn text(words: usize, random: &mut SmallRng) -> String {
    let all = Vec::from_iter(WORDS.split(' '));
    Vec::from_iter((0..words).filter_map(|_| all.choose(random).copied())).join(" ")
}

fn show(name: &str, mut times: Vec<f64>) -> f64 {
    let [median, p95] = [0.5, 0.95].map(|share| percentile(&mut times, share));
    println!("{name:44} P50 {median:6.1} ms   P95 {p95:6.1} ms");
    p95
}

pub fn run() -> Result<()> {
    let site = tempfile::tempdir()?;
    let mut models = crate::models()?;
    let random = &mut SmallRng::seed_from_u64(1);
    let mut timed = |text: String| {
        let began = Instant::now();
        models.embed(&text).map(|_| 1000.0 * began.elapsed().as_secs_f64())
    };
    println!("loading the model: {:.0} ms", timed("Load.".into())?);
    // The tokenizer adds one at each end.
    let evaluation =
        show("one evaluation of 64 tokens", (0..200).map(|_| timed(text(62, random))).collect::<Result<_, _>>()?);

    fill(site.path(), &mut models, random)?;
    let server = Server::start(site.path(), &tempfile::tempdir_in(site.path())?.keep().display().to_string())?;
    let step = |step_id| json!({"session_id": "open", "step_id": step_id, "agent": "a", "tool_call": {"name": "t", "output": WORDS}});
    server.post("/v1/steps", &String::from_iter((0..20).map(|step_id| format!("{}\n", step(step_id)))))?;
    let mut recall = |session_id: String| {
        let request = json!({"agent": "a", "session_id": session_id, "query": text(20, random)});
        let (answer, milliseconds) = server.post("/v1/recall", &request.to_string())?;
        ensure!(
            answer["episodes"][4].is_object() && answer["working_memory"].is_string() == (session_id == "open"),
            "{answer}"
        );
        Ok(milliseconds)
    };
    println!("the first recall: {:.0} ms", recall("first".into())?);
    let at_start = show(
        "recall, by a session that has just begun",
        (0..REQUESTS).map(|number| recall(number.to_string())).collect::<Result<_>>()?,
    );
    let midway = show(
        "recall, with 20 steps of working memory",
        (0..REQUESTS).map(|_| recall("open".into())).collect::<Result<_>>()?,
    );
    println!("serve and its helpers: {} MiB", tree_kib(&server.process.id().to_string()) >> 10);
    ensure!(evaluation.max(at_start).max(midway) < MAX_MS, "a target was missed");
    Ok(())
}

fn fill(site: &Path, models: &mut impl Models, random: &mut SmallRng) -> Result<()> {
    let tasks = Vec::from_iter((0..TASKS).map(|_| text(20, random)));
    let embeddings: Vec<_> = tasks.iter().map(|task| models.embed(task)).collect::<Result<_, _>>()?;
    let catalog = Catalog::open(&Folder::new(site.join("rrsi-data")))?;
    let now = Time::now();
    catalog.memories().set_recall_used()?;
    catalog.atomically(|| {
        for (number, (task, embedding)) in (0..MEMORIES).zip(tasks.iter().zip(&embeddings).cycle()) {
            let moved = Vec::from_iter(embedding.iter().map(|value| value + random.random_range(-0.02..0.02)));
            let session_id = format!("past-{number}");
            let ended_at = now - DAY.mul_f64(random.random_range(0.0..29.0));
            let (task, summary) =
                (Some(task.clone()), format!("Goal: {task}\nResult: succeeded\nKeep: it called no tool"));
            let episode = Episode { session_id, agent: "a".into(), task, summary, ended_at, ..Episode::default() };
            Memory::of(&episode).iter().try_for_each(|memory| {
                store_memory(&catalog, memory, &ModelSettings::default().embeddings, &Vector::of(&moved), now)
            })?;
        }
        Ok(())
    })
}
