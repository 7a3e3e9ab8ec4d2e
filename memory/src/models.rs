//! What it takes to ask a model, for those who must not run one themselves.

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ModelError(pub String);

pub trait Models: Send {
    /// Of length one.
    fn embed(&mut self, text: &str) -> Result<Vec<f32>, ModelError>;

    /// From 0 to 1, by the configured classifier.
    fn classify(&mut self, text: &str) -> Result<f64, ModelError>;
}
