//! A text as a vector of length one.

use anyhow::{Result, bail};

use crate::network::OnnxNetwork;

/// A graph that gives a vector for each token has their mean taken.
pub fn embed(network: &OnnxNetwork, text: &str) -> Result<Vec<f32>> {
    let (shape, values) = network.run(text)?;
    let ([1, width] | [1, _, width]) = shape[..] else {
        bail!("its output has the shape {shape:?}, which is no embedding")
    };
    let sums = Vec::from_iter((0..width).map(|at| values[at..].iter().step_by(width).sum::<f32>()));
    let length = sums.iter().map(|sum| sum * sum).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    Ok(sums.into_iter().map(|sum| sum / length).collect())
}
