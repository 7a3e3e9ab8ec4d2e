//! Tests of the built `rrsi`, as its users run it. One binary, because linking is slow.

mod broker;
mod commands;
mod crashes;
mod kafka;
mod oracle;
mod reflector;
mod regulator;
mod site;
mod sources;
mod sql;
mod views;
