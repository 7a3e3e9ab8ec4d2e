//! One module per command.

pub mod control;
pub mod cost;
pub mod describe;
pub mod digest;
pub mod evaluator;
pub mod explain;
pub mod export;
pub mod ingest;
pub mod init;
pub mod join;
pub mod lessons;
pub mod memory;
pub mod models;
pub mod people;
pub mod prices;
pub mod propose;
pub mod serve;
mod shell;
pub mod sql;
pub mod sql_files;
pub mod upkeep;
