//! Tests of the built `rrsi`, as its users run it. One binary, because linking is slow.

mod alerts;
mod broker;
mod cluster;
mod commands;
mod crashes;
mod following;
mod kafka;
mod kafka_serving;
mod merging;
mod oracle;
mod people;
mod reflector;
mod regulator;
mod rollouts;
mod s3;
mod server;
mod serving;
mod site;
mod sources;
mod sql;
mod views;
