//! Takes the sessions of new commits to the models, a page at a time. Pages go by the hash of the
//! session's id, so wherever the work stops, it has had the same share of every arm.

use std::time::{Duration, Instant};

use rrsi_decisions::query::{Query, Snapshot};
use rrsi_model::time::{DAY, Time};
use rrsi_store::Workspace;
use rrsi_store::catalog::Catalog;
use serde::Deserialize;

use crate::Result;
use crate::episode::{Episode, read_episodes};
use crate::evaluator::scoring::{IS_OF_AGENTS, Scoring, current_scoring, score_episodes};
use crate::models::Models;
use crate::recall::{Memory, Vector, value};

const PAGE: usize = 200;
const SMALL_PAGE: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EmbeddingJob {
    /// A session with a score or an answer has finished, so it need not wait to settle.
    RememberAtOnce,
    RememberSettled,
    Score,
}

#[derive(Deserialize)]
struct Listed {
    session_id: String,
    session_hash: i64,
}

/// The commits that one kind of work is going through, and how far it is.
struct Pass {
    key: String,
    after: i64,
    through: i64,
    last_hash: Option<i64>,
    began: Instant,
}

pub struct Embedder {
    work: EmbeddingJob,
    /// After this long, what is left of a pass gives way to newer commits.
    timeout: Duration,
    page: usize,
    pass: Option<Pass>,
    finished_through: i64,
    /// How many sessions it has remembered or scored.
    pub done: u64,
}

impl Embedder {
    pub fn new(work: EmbeddingJob, timeout: Duration) -> Self {
        Self { work, timeout, page: PAGE, pass: None, finished_through: 0, done: 0 }
    }

    /// For work under a budget, which can rest only between pages.
    pub fn in_small_pages(self) -> Self {
        Self { page: SMALL_PAGE, ..self }
    }

    pub fn is_through(&self, commit: i64) -> bool {
        self.finished_through >= commit
    }
}

impl EmbeddingJob {
    /// Under which the store keeps how far it has come. Another model starts again.
    pub fn key(self, model: &str) -> String {
        format!("{}:{model}", ["at_once", "settled", "score"][self as usize])
    }
}

/// Does one page. False if there was nothing to do.
pub fn embed_page(workspace: &mut Workspace, embedder: &mut Embedder, models: &mut dyn Models) -> Result<bool> {
    let snapshot = workspace.snapshot()?;
    let settings = &workspace.config.harness;
    let scoring = if embedder.work == EmbeddingJob::Score { current_scoring(workspace)? } else { None };
    let key = match (&scoring, embedder.work) {
        (Some(scoring), work) => work.key(&scoring.name()),
        (None, EmbeddingJob::Score) => return Ok(false),
        _ if !settings.recall.remember.map_or_else(|| workspace.catalog.memories().is_recall_used(), Ok)? => {
            return Ok(false);
        }
        (None, work) => work.key(&settings.models.embeddings),
    };
    let newest = match embedder.work == EmbeddingJob::RememberAtOnce || snapshot.read_since.is_some() {
        true => snapshot.commit,
        false => workspace
            .catalog
            .manifest()
            .last_commit_by(snapshot.wall_now - workspace.config.regularization.rollout.settle())?,
    };
    let after = workspace.catalog.memories().studied(&key)?;
    let mut pass = match embedder.pass.take().filter(|pass| pass.key == key) {
        Some(pass) => pass,
        None if newest <= after => return Ok(false),
        None => Pass { key, after, through: newest, last_hash: None, began: Instant::now() },
    };

    let page = next_page(workspace, &pass, embedder.page, scoring.as_ref(), snapshot)?;
    let is_last = page.len() < embedder.page || (newest > pass.through && pass.began.elapsed() > embedder.timeout);
    pass.last_hash = page.last().map(|listed| listed.session_hash);
    if !page.is_empty() {
        let episodes = read_episodes(workspace, page.into_iter().map(|listed| listed.session_id), snapshot)?;
        embedder.done += match &scoring {
            Some(scoring) => score_episodes(workspace, &episodes, scoring, models)?,
            None => remember(workspace, &episodes, models, snapshot.now)?,
        };
    }
    if is_last {
        workspace.catalog.memories().set_studied(&pass.key, pass.through)?;
        embedder.finished_through = pass.through;
    } else {
        embedder.pass = Some(pass);
    }
    Ok(true)
}

/// A session with a later commit belongs to a later pass.
fn next_page(
    workspace: &mut Workspace,
    pass: &Pass,
    size: usize,
    scoring: Option<&Scoring>,
    snapshot: Snapshot,
) -> Result<Vec<Listed>> {
    let sql = format!(
        "SELECT session_id, session_hash FROM session_summaries
         WHERE commit_id > $after AND ($is_first_page OR session_hash > $last_hash) GROUP BY 1, 2
         HAVING max(commit_id) <= $through AND max(ended_at) >= $oldest AND NOT ($is_scoring AND count(score) > 0) AND {IS_OF_AGENTS}
         ORDER BY 2 LIMIT {size}"
    );
    let oldest = snapshot.now - workspace.config.harness.recall.max_days.get() * DAY;
    let query = Query::new(sql, snapshot)
        .with("after", pass.after)
        .with("through", pass.through)
        .with("is_first_page", pass.last_hash.is_none())
        .with("last_hash", pass.last_hash.unwrap_or(0))
        .with("oldest", oldest)
        .with("is_scoring", scoring.is_some())
        .with("agents", scoring.map(Scoring::agents).unwrap_or_default());
    Ok(workspace.rows(query)?)
}

fn remember(workspace: &Workspace, episodes: &[Episode], models: &mut dyn Models, now: Time) -> Result<u64> {
    let embeddings = &workspace.config.harness.models.embeddings;
    let mut new = Vec::new();
    for episode in episodes {
        match Memory::of(episode).zip(episode.task.as_ref()) {
            Some((memory, _))
                if workspace.catalog.memories().embedded_memory(&memory.session_id, embeddings)?.as_ref()
                    == Some(&memory) => {}
            Some((memory, task)) => new.push((memory, Vector::of(&models.embed(task)?))),
            // A later record may have named another tenant.
            None if episode.is_mixed => workspace.catalog.memories().forget(&episode.session_id)?,
            None => {}
        }
    }
    workspace.catalog.atomically(|| {
        new.iter().try_for_each(|(memory, vector)| store_memory(&workspace.catalog, memory, embeddings, vector, now))
    })?;
    Ok(new.len() as u64)
}

/// `model` made the vector. A session that is remembered already keeps its value.
pub fn store_memory(catalog: &Catalog, memory: &Memory, model: &str, vector: &Vector, now: Time) -> Result<()> {
    let worth = catalog.memories().worth(&memory.session_id)?.unwrap_or(value::initial(now));
    let worth = value::kept_if(memory.is_kept, worth);
    Ok(catalog.memories().put_memory(
        &memory.session_id,
        memory.ended_at,
        memory,
        worth,
        (model, &vector.to_bytes()),
    )?)
}
