//! ONNX models on tract: embeddings, and text classifiers.
//!
//! A model is the user's file, and may be large or broken, so it runs only in a child: [`Runner`]
//! starts one, and the child's `main` calls [`serve_models`].

mod child;
mod classifier;
mod embedder;
mod hub;
mod network;
mod runner;

pub use child::serve_models;
pub use runner::Runner;
