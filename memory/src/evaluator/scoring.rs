//! Fits or measures the evaluator, and has it score sessions that have no score.

use rrsi_config::ModelSettings;
use rrsi_decisions::query::Query;
use rrsi_store::Workspace;
use rrsi_store::catalog::journal::Recorded;
use rrsi_store::catalog::memories::ModelScore;

use super::{Evaluator, Example, Head, Quality, Scorer, features_of, text_of};
use crate::MemoryError::Refused;
use crate::Result;
use crate::episode::{Episode, read_episodes};
use crate::models::Models;

const MOST_FITTED: usize = 5000;

pub(crate) struct Scoring {
    scorer: Scorer,
    /// What `rrsi evaluator fit` found of this very scorer.
    measured: Option<Recorded<Evaluator>>,
}

fn classifier_of(settings: &ModelSettings) -> Option<Scorer> {
    Some(Scorer::Classifier { name: settings.classifier.clone()?, good_label: settings.good_label.clone() })
}

/// For sessions that are grouped from their summaries. An empty list is every agent.
pub(crate) const IS_OF_AGENTS: &str = "(empty($agents) OR array_has($agents, coalesce(min(agent), 'default')))";

impl Scoring {
    /// Those whose sessions it scores; none for all. A head knows only the agents that it learned from.
    pub fn agents(&self) -> Vec<&String> {
        let of_head = self.measured.iter().filter(|_| matches!(self.scorer, Scorer::Head { .. }));
        of_head.flat_map(|measured| &measured.value.agents).collect()
    }

    pub fn name(&self) -> String {
        match (&self.measured, &self.scorer) {
            (Some(measured), _) => measured.entry.to_string(),
            (None, scorer) => serde_json::json!(scorer).to_string(),
        }
    }
}

/// The configured classifier, or else the last head, if it was fitted on today's embeddings.
pub(crate) fn current_scoring(workspace: &Workspace) -> Result<Option<Scoring>> {
    let settings = &workspace.config.harness.models;
    let last = workspace.catalog.journal().evaluator::<Evaluator>()?;
    let head = last.as_ref().map(|last| last.value.scorer.clone());
    let head =
        head.filter(|scorer| matches!(scorer, Scorer::Head { embeddings, .. } if *embeddings == settings.embeddings));
    Ok(classifier_of(settings)
        .or(head)
        .map(|scorer| Scoring { measured: last.filter(|last| last.value.scorer == scorer), scorer }))
}

pub fn has_evaluator(workspace: &Workspace) -> Result<bool> {
    Ok(current_scoring(workspace)?.is_some())
}

pub(crate) fn score_episodes(
    workspace: &Workspace,
    episodes: &[Episode],
    scoring: &Scoring,
    models: &mut dyn Models,
) -> Result<u64> {
    let mut scores = Vec::new();
    for episode in episodes.iter().filter(|episode| episode.score.is_none()) {
        let score = match &scoring.scorer {
            Scorer::Head { head, .. } => head.score(&features_of(episode), &models.embed(&text_of(episode))?),
            Scorer::Classifier { .. } => models.classify(&text_of(episode))?,
        };
        let measured = scoring.measured.as_ref().filter(|measured| measured.value.agents.contains(&episode.agent));
        let evaluator = measured.map(|measured| (measured.entry, measured.value.quality.auc));
        scores.push(ModelScore {
            session_id: episode.session_id.clone(),
            agent: episode.agent.clone(),
            score,
            evaluator,
        });
    }
    workspace.catalog.atomically(|| {
        scores.iter().try_for_each(|score| workspace.catalog.memories().record_model_score(score, workspace.wall_now()))
    })?;
    Ok(scores.len() as u64)
}

/// On the newest scored sessions of these agents, or of all. A configured classifier is only measured. Records nothing.
pub fn fit_evaluator(
    workspace: &mut Workspace,
    agents: &[String],
    models: &mut dyn Models,
    mut on_progress: impl FnMut(usize, usize),
) -> Result<Evaluator> {
    let sql = format!(
        "SELECT session_id FROM session_summaries GROUP BY 1 HAVING count(score) > 0 AND count(ended_at) > 0 AND {IS_OF_AGENTS}
         ORDER BY max(commit_id) DESC, min(session_hash) LIMIT {MOST_FITTED}"
    );
    let snapshot = workspace.snapshot()?;
    let classifier = classifier_of(&workspace.config.harness.models);
    let scored = workspace.session_ids(Query::new(sql, snapshot).with("agents", agents))?;
    let mut episodes = read_episodes(workspace, scored, snapshot)?;
    episodes.retain(|episode| episode.score.is_some());
    let refused = |problem| Refused(format!("no evaluator can be measured: {problem}"));
    let mut examples = Vec::from_iter(episodes.iter().filter_map(Example::of));
    // Before a model is fetched and run for minutes.
    Quality::expect_enough(&examples).map_err(refused)?;

    let mut predictions = Vec::new();
    for (done, (episode, example)) in episodes.iter().zip(&mut examples).enumerate() {
        match classifier {
            Some(_) => predictions.push(models.classify(&text_of(episode))?),
            None => example.embedding = models.embed(&text_of(episode))?,
        }
        on_progress(done + 1, episodes.len());
    }
    let quality = Quality::of(&examples, classifier.is_some().then_some(predictions)).map_err(refused)?;
    let head = || Scorer::Head {
        embeddings: workspace.config.harness.models.embeddings.clone(),
        head: Head::fit(&Vec::from_iter(&examples)),
    };
    Ok(Evaluator {
        scorer: classifier.unwrap_or_else(head),
        agents: episodes.into_iter().map(|episode| episode.agent).collect(),
        quality,
    })
}
