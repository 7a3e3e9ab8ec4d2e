//! Bytes to classified steps. [`batches::decode`] is the way in: it reads each record of a chunk as rrsi's own JSON,
//! through a [`mapping`] or as [`otlp`], and has it [`classify`]d. A record that cannot be read costs only itself.

pub mod batches;
pub mod boundary;
pub mod classify;
pub mod decode;
mod json;
pub mod mapping;
pub mod otlp;
pub mod traces;
