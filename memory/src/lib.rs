//! What agents learn from finished sessions: [`lesson`]s, which a person approves and a trial proves, and remembered
//! [`episode`]s. Both reach an agent through [`recall`]. The [`evaluator`] scores sessions that have no score.
//!
//! The [`embedder`] takes new sessions to the models, [`feedback`] judges what sessions recalled, and [`forgetting`]
//! drops what has lost its value. None of it changes history.

pub mod embedder;
pub mod episode;
pub mod evaluator;
pub mod feedback;
pub mod forgetting;
pub mod lesson;
pub mod models;
pub mod recall;
mod request;
pub mod vector_index;

use rrsi_decisions::query::QueryError;
use rrsi_store::StoreError;

use crate::models::ModelError;

#[derive(Debug, thiserror::Error)]
pub enum MemoryError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot read history: {0}")]
    Query(#[from] QueryError),
    #[error(transparent)]
    Model(#[from] ModelError),
    /// What was asked cannot be done as things stand.
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, MemoryError>;
