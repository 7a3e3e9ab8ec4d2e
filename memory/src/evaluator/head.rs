//! Logistic regression on a session's features and its embedding.

use serde::{Deserialize, Serialize};

use super::Example;

/// Each feature is scaled to a deviation of one. A whole embedding has about that, and is given more.
const EMBEDDING_SCALE: f32 = 3.0;
const ROUNDS: usize = 400;
const MOMENTUM: f32 = 0.9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    bias: f32,
    of_features: Vec<f32>,
    of_embedding: Vec<f32>,
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn logistic(logit: f32) -> f32 {
    (1.0 + (-logit).exp()).recip()
}

impl Head {
    pub fn score(&self, features: &[f32], embedding: &[f32]) -> f64 {
        logistic(self.bias + dot(&self.of_features, features) + dot(&self.of_embedding, embedding)).into()
    }

    pub fn fit(examples: &[&Example]) -> Self {
        Self::fit_on(examples, examples[0].features.len(), examples[0].embedding.len())
    }

    /// On the first so many of each. It aims at the score itself, so that its own are on the same scale.
    pub(super) fn fit_on(examples: &[&Example], features: usize, dimensions: usize) -> Self {
        let inputs = |one: &&Example| [&one.features[..features], &one.embedding[..dimensions]].concat();
        let mut rows = Vec::from_iter(examples.iter().map(inputs));
        let count = examples.len() as f32;
        let standardize = |at: usize| {
            let mean = rows.iter().map(|row| row[at]).sum::<f32>() / count;
            let deviation = (rows.iter().map(|row| (row[at] - mean).powi(2)).sum::<f32>() / count).sqrt();
            (
                mean,
                if at >= features {
                    EMBEDDING_SCALE
                } else if deviation > 1e-3 {
                    deviation.recip()
                } else {
                    0.0
                },
            )
        };
        let scales = Vec::from_iter((0..features + dimensions).map(standardize));
        for row in &mut rows {
            row.iter_mut().zip(&scales).for_each(|(value, (mean, scale))| *value = (*value - mean) * scale);
            row.push(1.0);
        }
        let mut weights = descend(&rows, &Vec::from_iter(examples.iter().map(|one| one.score as f32)));
        let bias = weights.pop().unwrap_or_default();
        weights.iter_mut().zip(&scales).for_each(|(weight, (_, scale))| *weight *= scale);
        let bias = bias - weights.iter().zip(&scales).map(|(weight, (mean, _))| weight * mean).sum::<f32>();
        Self { bias, of_embedding: weights.split_off(features), of_features: weights }
    }
}

/// The likeliest weights, if each is a standard normal beforehand.
fn descend(rows: &[Vec<f32>], targets: &[f32]) -> Vec<f32> {
    let mut weights = vec![0.0; rows[0].len()];
    let mut speeds = vec![0.0; rows[0].len()];
    // No direction is steeper than this, so no step overshoots.
    let steepest = 1.0 + rows.iter().map(|row| dot(row, row)).sum::<f32>() / 4.0;
    for _ in 0..ROUNDS {
        let mut slopes = weights.clone();
        for (row, target) in rows.iter().zip(targets) {
            let miss = logistic(dot(row, &weights)) - target;
            slopes.iter_mut().zip(row).for_each(|(slope, value)| *slope += miss * value);
        }
        for ((weight, speed), slope) in weights.iter_mut().zip(&mut speeds).zip(slopes) {
            *speed = MOMENTUM * *speed - slope / steepest;
            *weight += *speed;
        }
    }
    weights
}
