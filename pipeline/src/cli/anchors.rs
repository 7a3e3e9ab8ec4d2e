//! `rrsi anchors`.

use chrono::NaiveDate;
use clap::{Args, Subcommand};

use super::Upkeep;

#[derive(Subcommand)]
pub enum Anchors {
    /// Find the faults of anchors, with file, line and column
    Check(NamedAnchors),
    /// Run anchors on the cases in anchors/NAME.test.yaml
    Test(NamedAnchors),
    /// Show which past decisions anchors would have changed, and how those suggestions turned out
    Backtest(Backtest),
}

#[derive(Args)]
pub struct NamedAnchors {
    /// A name, or the path of a .sql file, which need not be in the config folder [default: all]
    #[arg(value_name = "ANCHOR")]
    pub anchors: Vec<String>,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
pub struct Backtest {
    #[command(flatten)]
    pub named: NamedAnchors,
    /// Only suggestions from this UTC day on
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub since: Option<NaiveDate>,
}
