//! Fits or measures the evaluator, and has it score sessions that have no score.

use rrsi_model::config::ModelSettings;
use rrsi_model::episode::Episode;
use rrsi_model::evaluator::{Evaluator, Example, Head, Quality, Scorer, features_of, text_of};
use rrsi_model::models::Models;
use rrsi_model::query::{Sql, quoted};
use rrsi_store::journal::Recorded;
use rrsi_store::model_scores::ModelScore;
use serde::Deserialize;

use crate::ControlError::Refused;
use crate::{Control, Result};

const MOST_FITTED: usize = 5000;

#[derive(Deserialize)]
struct Scored {
    session_id: String,
}

pub(super) struct Scoring {
    scorer: Scorer,
    /// What `rrsi evaluator fit` found of this very scorer.
    measured: Option<Recorded<Evaluator>>,
}

fn classifier_of(settings: &ModelSettings) -> Option<Scorer> {
    Some(Scorer::Classifier { name: settings.classifier.clone()?, good_label: settings.good_label.clone() })
}

/// For sessions that are grouped from their summaries.
fn is_of_agents<'a>(agents: impl IntoIterator<Item = &'a String>) -> String {
    let names = Vec::from_iter(agents.into_iter().map(|agent| quoted(agent))).join(", ");
    if names.is_empty() { "true".into() } else { format!("coalesce(min(agent), 'default') IN ({names})") }
}

impl Scoring {
    pub fn name(&self) -> String {
        match (&self.measured, &self.scorer) {
            (Some(measured), _) => measured.entry.to_string(),
            (None, scorer) => serde_json::json!(scorer).to_string(),
        }
    }

    /// Which sessions it scores. A head knows only the agents that it learned from.
    pub fn condition(&self) -> String {
        let of_head = self.measured.iter().filter(|_| matches!(self.scorer, Scorer::Head { .. }));
        format!("count(score) = 0 AND {}", is_of_agents(of_head.flat_map(|measured| &measured.value.agents)))
    }
}

impl<S: Sql> Control<S> {
    /// The configured classifier, or else the last head, if it was fitted on today's embeddings.
    pub(super) fn scoring(&self) -> Result<Option<Scoring>> {
        let (settings, last) = (&self.config.harness.models, self.catalog.evaluator()?);
        let head = last.as_ref().map(|last| last.value.scorer.clone());
        let head = head
            .filter(|scorer| matches!(scorer, Scorer::Head { embeddings, .. } if *embeddings == settings.embeddings));
        Ok(classifier_of(settings)
            .or(head)
            .map(|scorer| Scoring { measured: last.filter(|last| last.value.scorer == scorer), scorer }))
    }

    pub fn has_evaluator(&self) -> Result<bool> {
        Ok(self.scoring()?.is_some())
    }

    pub(super) fn score(&self, episodes: &[Episode], scoring: &Scoring, models: &mut dyn Models) -> Result<u64> {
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
        self.catalog.atomically(|| {
            scores.iter().try_for_each(|score| self.catalog.record_model_score(score, self.wall_now()))
        })?;
        Ok(scores.len() as u64)
    }

    /// On the newest scored sessions of these agents, or of all. A configured classifier is only measured. Records nothing.
    pub fn fit_evaluator(
        &mut self,
        agents: &[String],
        models: &mut dyn Models,
        mut on_progress: impl FnMut(usize, usize),
    ) -> Result<Evaluator> {
        let sql = format!(
            "SELECT session_id FROM session_summaries GROUP BY 1 HAVING count(score) > 0 AND count(ended_at) > 0 AND {}
             ORDER BY max(commit_id) DESC, min(session_hash) LIMIT {MOST_FITTED}",
            is_of_agents(agents)
        );
        let (snapshot, classifier) = (self.snapshot()?, classifier_of(&self.config.harness.models));
        let scored: Vec<Scored> = self.sql.rows(&sql, snapshot)?;
        let mut episodes = self.episodes(scored.into_iter().map(|row| row.session_id), snapshot)?;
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
            embeddings: self.config.harness.models.embeddings.clone(),
            head: Head::fit(&Vec::from_iter(&examples)),
        };
        Ok(Evaluator {
            scorer: classifier.unwrap_or_else(head),
            agents: episodes.into_iter().map(|episode| episode.agent).collect(),
            quality,
        })
    }
}
