//! Scores a session that came without a score, and says how far to trust that.

mod head;
pub mod scoring;

use std::collections::BTreeSet;

use rrsi_model::text::one_line;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::episode::Episode;

pub use self::head::Head;

const FOLDS: usize = 5;
/// With fewer, an AUC says next to nothing.
const MIN_OF_EACH_CLASS: usize = 20;
const MIN_TASKS: usize = 2 * FOLDS;
/// The first of the features are the baseline's.
const BASELINE_FEATURES: usize = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scorer {
    Head { embeddings: String, head: Head },
    Classifier { name: String, good_label: Option<String> },
}

/// What `rrsi evaluator fit` records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluator {
    pub scorer: Scorer,
    /// Its AUC says nothing of others, so it scores no others.
    pub agents: BTreeSet<String>,
    #[serde(flatten)]
    pub quality: Quality,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quality {
    pub sessions: usize,
    pub low_scores: usize,
    pub tasks: usize,
    /// The chance that a good session of a task it has not seen ranks above a low one.
    pub auc: f64,
    /// The same, from the counts of steps and errors alone.
    pub baseline_auc: f64,
}

/// What a model reads of a session. The task and the answer each get a part of its 128 tokens.
pub fn text_of(episode: &Episode) -> String {
    let parts = [(&episode.task, 200), (&episode.answer, 300), (&episode.error_line, 100)];
    Vec::from_iter(parts.into_iter().filter_map(|(text, length)| Some(one_line(text.as_ref()?, length)))).join("\n")
}

/// None of them follows from a score.
pub fn features_of(episode: &Episode) -> Vec<f32> {
    let Episode { steps, failed_calls, retries, thumbs_up, thumbs_down, undos, user_retries, .. } = *episode;
    let answer_length = episode.answer.as_ref().map_or(0, |answer| answer.chars().count() as u32);
    let counts = [
        steps,
        failed_calls,
        retries,
        episode.tools.len() as u32,
        answer_length,
        thumbs_up,
        thumbs_down,
        undos,
        user_retries,
    ];
    let flags = [episode.ends_in_failure, answer_length == 0].map(f32::from);
    counts.into_iter().map(|count| (count as f32).ln_1p()).chain(flags).collect()
}

pub struct Example {
    pub features: Vec<f32>,
    /// Empty for a classifier.
    pub embedding: Vec<f32>,
    pub score: f64,
    pub is_good: bool,
    task: u64,
}

impl Example {
    /// `None` with no score. A session with no task is a task of its own.
    pub fn of(episode: &Episode) -> Option<Self> {
        let task = xxh3_64(episode.task.as_ref().unwrap_or(&episode.session_id).as_bytes());
        Some(Self {
            features: features_of(episode),
            embedding: Vec::new(),
            score: episode.score?,
            is_good: episode.succeeded,
            task,
        })
    }
}

impl Quality {
    /// Returns the tasks, and how many sessions have a low score.
    pub fn expect_enough(examples: &[Example]) -> Result<(Vec<u64>, usize), String> {
        let tasks = Vec::from_iter(BTreeSet::from_iter(examples.iter().map(|example| example.task)));
        let sessions = examples.len();
        let low_scores = examples.iter().filter(|example| !example.is_good).count();
        if low_scores.min(sessions - low_scores) < MIN_OF_EACH_CLASS || tasks.len() < MIN_TASKS {
            return Err(format!(
                "it needs {MIN_OF_EACH_CLASS} sessions with a low score, as many with a good one, and {MIN_TASKS} tasks; \
                 there are {low_scores}, {} and {}",
                sessions - low_scores,
                tasks.len()
            ));
        }
        Ok((tasks, low_scores))
    }

    /// Of these predictions, or with none, of a head: each session is then scored by one that never saw its task.
    pub fn of(examples: &[Example], predictions: Option<Vec<f64>>) -> Result<Self, String> {
        let sessions = examples.len();
        let (tasks, low_scores) = Self::expect_enough(examples)?;
        let folds =
            Vec::from_iter(examples.iter().map(|example| tasks.partition_point(|task| *task < example.task) % FOLDS));
        let in_fold = |fold: usize, is_in: bool| {
            Vec::from_iter(
                examples.iter().zip(&folds).filter(|(_, of)| (**of == fold) == is_in).map(|(example, _)| example),
            )
        };
        // Pairs are compared within a fold, since the heads of two folds need not have one scale.
        let held_out = |train: &dyn Fn(&[&Example]) -> Head| {
            let of_fold = |fold| {
                let head = train(&in_fold(fold, false));
                ranked_pairs(
                    in_fold(fold, true).iter().map(|one| (head.score(&one.features, &one.embedding), one.is_good)),
                )
            };
            (0..FOLDS).map(of_fold).fold((0.0, 0.0), |sum, fold| (sum.0 + fold.0, sum.1 + fold.1))
        };
        let (right, pairs) = match predictions {
            Some(predictions) => {
                ranked_pairs(predictions.into_iter().zip(examples.iter().map(|example| example.is_good)))
            }
            None => held_out(&Head::fit),
        };
        let baseline = held_out(&|examples| Head::fit_on(examples, BASELINE_FEATURES, 0));
        if pairs.min(baseline.1) == 0.0 {
            return Err("no held-out group of tasks has both a low and a good score".into());
        }
        Ok(Self { sessions, low_scores, tasks: tasks.len(), auc: right / pairs, baseline_auc: baseline.0 / baseline.1 })
    }
}

/// How many pairs of a good and a bad one are in the right order, a tie being half, and how many there are.
pub fn ranked_pairs(ranked: impl Iterator<Item = (f64, bool)>) -> (f64, f64) {
    let mut ranked = Vec::from_iter(ranked);
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut right = 0.0;
    let mut good = 0.0;
    let mut bad = 0.0;
    for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
        let tied_good = tied.iter().filter(|(_, is_good)| *is_good).count() as f64;
        let tied_bad = tied.len() as f64 - tied_good;
        right += tied_good * (bad + tied_bad / 2.0);
        good += tied_good;
        bad += tied_bad;
    }
    (right, good * bad)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each task has a direction of its own.
    fn examples(is_good: impl Fn(usize, usize) -> bool, shared: f32) -> Vec<Example> {
        let example = |number: usize| {
            let (task, is_good) = (number % 40, is_good(number % 40, number));
            let mut embedding = Vec::from_iter((0..41).map(|at| f32::from(at == task)));
            embedding[40] = if is_good { shared } else { 0.0 };
            let (task, score) = (Some(task.to_string()), Some(is_good.into()));
            Example {
                embedding,
                ..Example::of(&Episode { task, score, succeeded: is_good, ..Episode::default() }).unwrap()
            }
        };
        (0..400).map(example).collect()
    }

    #[test]
    fn knowing_the_tasks_by_heart_earns_nothing() {
        let by_task = examples(|task, _| task % 2 == 0, 0.0);
        let head = Head::fit(&Vec::from_iter(&by_task));
        assert!(by_task.iter().all(|one| (head.score(&one.features, &one.embedding) > 0.5) == one.is_good));
        assert!((Quality::of(&by_task, None).unwrap().auc - 0.5).abs() < 0.01);
    }

    #[test]
    fn what_holds_across_tasks_is_found() {
        let quality = Quality::of(&examples(|_, number| number % 3 == 0, 0.3), None).unwrap();
        assert!(quality.auc > 0.99 && quality.baseline_auc == 0.5, "{quality:?}");
        assert!(Quality::of(&examples(|_, number| number > 10, 0.3), None).unwrap_err().contains("there are 11, 389"));
    }

    #[test]
    fn a_tie_is_half_right() {
        assert_eq!(ranked_pairs([(0.1, false), (0.5, true), (0.5, false), (0.9, true)].into_iter()), (3.5, 4.0));
    }
}
