//! `rrsi evaluator`.

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use rrsi_memory::embedder::EmbeddingJob;
use rrsi_memory::evaluator::scoring::{fit_evaluator, has_evaluator};
use rrsi_memory::evaluator::{Quality, Scorer};
use rrsi_store::catalog::Catalog;
use serde_json::json;

use super::memory::embed_all;
use crate::cli::{Evaluator, Signed, Upkeep};
use crate::output::{count, counted};

pub fn run(command: Evaluator) -> Result<()> {
    match command {
        Evaluator::Fit { agents, dry_run, signed } => fit(&agents, dry_run, &signed),
        Evaluator::Score(upkeep) => score(&upkeep),
    }
}

fn fit(agents: &[String], is_dry_run: bool, signed: &Signed) -> Result<()> {
    let context = signed.folders.load()?;
    let mut workspace = context.workspace(signed.catalog()?);
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    let evaluator = fit_evaluator(&mut workspace, agents, &mut context.models(), move |done, due| {
        bar.set_length(due as u64);
        bar.set_position(done as u64);
    })?;
    if !is_dry_run {
        workspace.catalog.journal().record_evaluator(&evaluator, &signed.person())?;
    }
    let Quality { sessions, low_scores, tasks, auc, baseline_auc } = evaluator.quality;
    let min_auc = context.config.regularization.evaluator.min_auc.0;
    let scorer = match &evaluator.scorer {
        Scorer::Head { .. } => "head",
        Scorer::Classifier { name, .. } => name,
    };
    let text = format!(
        "{} of {}, {} with a low score. AUC on held-out tasks:\n  {auc:.3}  the evaluator ({scorer})\n  {baseline_auc:.3}  the counts of steps and errors alone\n{}",
        counted(sessions as u64, "scored session"),
        counted(tasks as u64, "task"),
        count(low_scores as u64),
        match (is_dry_run, auc >= min_auc) {
            (true, _) => "Nothing was recorded.".into(),
            (_, true) => "Its scores are marked model-labelled, and count in decisions.".into(),
            (_, false) =>
                format!("Its scores are marked model-labelled, and count in no decision, which takes {min_auc}."),
        }
    );
    let mut summary = json!(evaluator.quality);
    summary["scorer"] = scorer.into();
    summary["agents"] = json!(evaluator.agents);
    summary["counts_in_decisions"] = (auc >= min_auc).into();
    signed.format.print(&summary, &text)
}

fn score(upkeep: &Upkeep) -> Result<()> {
    let context = upkeep.folders.load()?;
    let mut workspace = context.workspace(Catalog::open(context.expect_data()?)?);
    ensure!(
        has_evaluator(&workspace)?,
        "there is no evaluator; run `rrsi evaluator fit`, or set models.classifier in harness_config.yaml"
    );
    let scored = embed_all(&context, &mut workspace, EmbeddingJob::Score)?;
    upkeep.format.print(
        &json!({"scored": scored}),
        &format!("Scored {}. They are in `model_scores`, marked model-labelled.", counted(scored, "session")),
    )
}
