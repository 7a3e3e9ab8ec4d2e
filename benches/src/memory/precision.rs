//! Each successful session of a log asks with its task, capability and model, among all the others.
//! A result is relevant if it called much the same tools as the session went on to call.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use rrsi_config::RecallSettings;
use rrsi_memory::episode::Episode;
use rrsi_memory::models::Models;
use rrsi_memory::recall::{ExactIndex, IndexEntry, Memory, MemorySource, Ranking, Recall, Vector};
use rrsi_model::time::Time;

const RESULTS: usize = 5;
/// Of the tools that either called.
const SHARED_TOOLS: f64 = 0.5;

/// What it finds for a session, best first.
type Method<'m> = &'m dyn Fn(&Episode) -> Vec<&'m Episode>;

fn is_relevant(a: &Episode, b: &Episode) -> bool {
    let [a, b] = [a, b].map(|episode| BTreeSet::from_iter(&episode.tools));
    a.intersection(&b).count() as f64 >= SHARED_TOOLS * a.union(&b).count() as f64
}

fn read(log: &Path) -> Result<Vec<Episode>> {
    let site = tempfile::tempdir()?;
    ensure!(
        crate::rrsi_in(site.path())?.arg("ingest").arg(log.canonicalize()?).output()?.status.success(),
        "it cannot be ingested"
    );
    let query = "SELECT * FROM episodes WHERE task IS NOT NULL AND NOT is_mixed ORDER BY session_id";
    Ok(serde_json::from_slice(&crate::rrsi_in(site.path())?.args(["sql", query, "--format", "json"]).output()?.stdout)?)
}

pub fn run(log: &Path) -> Result<()> {
    let episodes = read(log)?;
    let mut models = crate::models()?;
    let settings = RecallSettings::default();
    let tasks = BTreeSet::from_iter(episodes.iter().filter_map(|episode| episode.task.as_ref()));
    let vectors: BTreeMap<_, _> = tasks
        .into_iter()
        .map(|task| Ok((Some(task.clone()), Vector::of(&models.embed(task)?))))
        .collect::<Result<_>>()?;
    let vector_of = |episode: &Episode| &vectors[&episode.task];
    let mut index = ExactIndex::default();
    for (number, episode) in (0..).zip(&episodes) {
        Memory::of(episode)
            .iter()
            .for_each(|memory| index.insert(IndexEntry::episode(number, memory, vector_of(episode).clone())));
    }
    let ranking = Ranking {
        max_days: settings.max_days.get(),
        min_similarity: settings.min_similarity.0,
        half_life_days: settings.half_life_days.0,
    };
    let now = episodes.iter().map(|episode| episode.ended_at).max().unwrap_or_else(Time::now);

    let by_recall = |asker: &Episode| {
        let Episode { agent, tenant, capability, model, .. } = asker.clone();
        let request = Recall { agent, tenant, capability: Some(capability), model, ..Recall::default() };
        let found = index.search(&request, vector_of(asker), ranking, usize::MAX, now).into_iter();
        Vec::from_iter(found.filter_map(|found| {
            if let MemorySource::Episode(number) = found.source { episodes.get(number as usize) } else { None }
        }))
    };
    let by_similarity = |asker: &Episode| {
        let mut all =
            Vec::from_iter(episodes.iter().map(|other| (vector_of(other).similarity(vector_of(asker)), other)));
        all.sort_by(|a, b| b.0.total_cmp(&a.0));
        Vec::from_iter(all.into_iter().map(|(_, other)| other))
    };
    let within_agent = |asker: &Episode| {
        let is_allowed = |other: &&Episode| (&other.agent, &other.tenant) == (&asker.agent, &asker.tenant);
        Vec::from_iter(by_similarity(asker).into_iter().filter(is_allowed))
    };
    let methods: [(&str, Method<'_>); 3] =
        [("recall", &by_recall), ("similarity in scope", &within_agent), ("similarity alone", &by_similarity)];
    let askers = Vec::from_iter(episodes.iter().filter(|episode| episode.succeeded && !episode.tools.is_empty()));
    ensure!(!askers.is_empty(), "no session has a task, a tool and success");
    println!("{} sessions of {} tasks, of which {} ask", episodes.len(), vectors.len(), askers.len());
    println!("{:52}{:>12}{:>12}{:>16}", "", "of those", "of five", "results a query");
    for (case, is_new) in [("its task has been done before", false), ("its task is new", true)] {
        for (name, ranked) in methods {
            let mut results = 0.0;
            let mut relevant = 0.0;
            for asker in &askers {
                let is_known =
                    |other: &&Episode| other.session_id != asker.session_id && !(is_new && other.task == asker.task);
                for other in ranked(asker).into_iter().filter(is_known).take(RESULTS) {
                    results += 1.0;
                    relevant += f64::from(is_relevant(asker, other));
                }
            }
            let queries = askers.len() as f64;
            println!(
                "{case:32}{name:20}{:>12.3}{:>12.3}{:>16.1}",
                relevant / results,
                relevant / queries / RESULTS as f64,
                results / queries
            );
        }
    }
    Ok(())
}
