//! `rrsi recall` and `rrsi remember`.

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use rrsi_control::{Control, Shelf, Study, Work, working_memory};
use rrsi_model::memory::{Recall, Recalled, Vector};
use rrsi_model::models::Models;
use rrsi_sql::Runner;
use rrsi_store::catalog::Catalog;
use serde_json::json;

use crate::cli::{self, Upkeep};
use crate::output::{count, counted, printable};
use crate::site::Site;

/// It is no session's recall, so nothing is judged by it.
pub fn recall(
    cli::Recall { agent, query, tenant, capability, session, max_tokens, upkeep }: cli::Recall,
) -> Result<()> {
    let site = Site::load(&upkeep.folders)?;
    let request = Recall { agent, query, tenant, capability, session_id: session, max_tokens, ..Recall::default() };
    let (mut sql, catalog, mut models) =
        (site.query_runner(), Catalog::open_to_read(site.expect_data()?)?, site.models());
    let (snapshot, has_memories, mut shelf) = (catalog.snapshot()?, catalog.memory_count()? > 0, Shelf::new(catalog));
    let working = if request.session_id.is_some() { working_memory(&mut sql, &request, snapshot)? } else { None };
    shelf.refresh(&site.config, &mut models)?;
    let vector = Vector::of(&models.embed(&request.query)?);
    let (recalled, _) = shelf.recall(&site.config, &request, Some(&vector), working.as_ref(), snapshot.now)?;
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
pub fn study_all(site: &Site, control: &mut Control<Runner>, work: Work) -> Result<u64> {
    let (mut study, mut models, bar) = (Study::new(work, Duration::MAX), site.models(), ProgressBar::new_spinner());
    let last_commit = control.catalog().snapshot()?.commit;
    // Under `serve`, new commits never stop coming.
    while control.study(&mut study, &mut models)? && !study.is_through(last_commit) {
        bar.set_message(counted(study.done, "session"));
    }
    bar.finish_and_clear();
    Ok(study.done)
}

pub fn remember(upkeep: &Upkeep) -> Result<()> {
    let site = Site::load(&upkeep.folders)?;
    ensure!(site.config.harness.recall.remember != Some(false), "harness_config.yaml has recall.remember: false");
    let mut control = site.control(Catalog::open(site.expect_data()?)?);
    control.catalog().set_recall_used()?;
    let remembered = study_all(&site, &mut control, Work::RememberAtOnce)?;
    while control.judge_servings()? {}
    let ((forgotten, drafts), kept) = (control.forget()?, control.catalog().memory_count()?);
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
