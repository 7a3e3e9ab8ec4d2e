//! The statistics that compare sessions: the two arms of a [`rollout`], and scores against their baseline in [`drift`].
//! All of it is pure, so the dataflow, SQL and the simulations run the same code.

pub mod drift;
pub mod rollout;

#[cfg(test)]
mod outcome_tests;
