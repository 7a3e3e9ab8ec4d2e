//! `rrsi recall` and `rrsi remember`.

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use rrsi_control::reflector;
use rrsi_memory::embedder::{Embedder, EmbeddingJob, embed_page};
use rrsi_memory::feedback::judge_servings;
use rrsi_memory::models::Models;
use rrsi_memory::recall::{Recall, Recalled, Vector};
use rrsi_memory::vector_index::{VectorIndex, working_memory};
use rrsi_server::AppContext;
use rrsi_store::Workspace;
use rrsi_store::catalog::Catalog;
use rrsi_support::encoding::printable;
use serde_json::json;

use crate::cli::{self, Upkeep};
use crate::output::{count, counted};

/// It is no session's recall, so nothing is judged by it.
pub fn recall(
    cli::Recall { agent, query, tenant, capability, session, max_tokens, upkeep }: cli::Recall,
) -> Result<()> {
    let context = upkeep.folders.load()?;
    let request = Recall { agent, query, tenant, capability, session_id: session, max_tokens, ..Recall::default() };
    let mut sql = context.query_runner();
    let catalog = Catalog::open_to_read(context.expect_data()?)?;
    let mut models = context.models();
    let snapshot = catalog.snapshot()?;
    let has_memories = catalog.memories().memory_count()? > 0;
    let mut index = VectorIndex::new(catalog);
    let working = if request.session_id.is_some() { working_memory(&mut sql, &request, snapshot)? } else { None };
    index.refresh(&context.config, &mut models)?;
    let vector = Vector::of(&models.embed(&request.query)?);
    let (recalled, _) = index.recall(&context.config, &request, Some(&vector), working.as_ref(), snapshot.now)?;
    let nothing = if has_memories {
        "Nothing in this scope is similar enough."
    } else {
        "Nothing fits, and no session is remembered yet: see `rrsi remember`."
    };
    let text = describe(&recalled);
    upkeep.format.print(&recalled, if text.is_empty() { nothing } else { &text })
}

fn describe(Recalled { lessons, episodes, working_memory, .. }: &Recalled) -> String {
    let indented = |text: &str| String::from_iter(text.lines().map(|line| format!("  {line}\n")));
    let lessons = lessons.iter().map(|one| {
        format!(
            "Lesson {} ({:.2})\n  When: {}\n  Do: {}\n",
            one.id,
            one.similarity,
            printable(&one.when),
            printable(&one.action)
        )
    });
    let episodes = episodes.iter().map(|one| {
        format!("Episode {} ({:.2})\n{}", printable(&one.session_id), one.similarity, indented(&one.summary))
    });
    lessons
        .chain(episodes)
        .chain(working_memory.iter().map(|text| format!("Working memory\n{}", indented(text))))
        .collect()
}

/// With no budget. Returns how many sessions it took.
pub fn embed_all(context: &AppContext, workspace: &mut Workspace, work: EmbeddingJob) -> Result<u64> {
    let mut embedder = Embedder::new(work, Duration::MAX);
    let mut models = context.models();
    let bar = ProgressBar::new_spinner();
    let last_commit = workspace.catalog.snapshot()?.commit;
    // Under `serve`, new commits never stop coming.
    while embed_page(workspace, &mut embedder, &mut models)? && !embedder.is_through(last_commit) {
        bar.set_message(counted(embedder.done, "session"));
    }
    bar.finish_and_clear();
    Ok(embedder.done)
}

pub fn remember(upkeep: &Upkeep) -> Result<()> {
    let context = upkeep.folders.load()?;
    ensure!(context.config.harness.recall.remember != Some(false), "harness_config.yaml has recall.remember: false");
    let mut workspace = context.workspace(Catalog::open(context.expect_data()?)?);
    workspace.catalog.memories().set_recall_used()?;
    let remembered = embed_all(&context, &mut workspace, EmbeddingJob::RememberAtOnce)?;
    while judge_servings(&mut workspace)? {}
    let (forgotten, drafts) = reflector::forget(&mut workspace)?;
    let kept = workspace.catalog.memories().memory_count()?;
    let drafts = Vec::from_iter(drafts.iter().map(|decision| &decision.candidate.id));
    let text = format!(
        "Remembered {} and forgot {}, which left {}. {} can be recalled.",
        counted(remembered, "session"),
        count(forgotten as u64),
        counted(drafts.len() as u64, "lesson draft"),
        counted(kept, "episode")
    );
    upkeep
        .format
        .print(&json!({"remembered": remembered, "forgotten": forgotten, "drafts": drafts, "memories": kept}), &text)
}
