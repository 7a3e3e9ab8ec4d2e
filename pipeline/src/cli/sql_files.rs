//! `rrsi anchors`, `views`, `metrics` and `monitors`.

use chrono::NaiveDate;
use clap::{Args, Subcommand};

use super::Upkeep;

#[derive(Subcommand)]
pub enum OnSqlFiles {
    /// Find their faults, with file, line and column
    Check(NamedFiles),
    /// Run each on the cases in the NAME.test.yaml beside it
    Test(NamedFiles),
    /// Show what they would have said in the past
    Backtest(Backtest),
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Views {
    #[command(subcommand)]
    pub action: Option<OnSqlFiles>,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
pub struct NamedFiles {
    /// A name, or the path of a .sql file, which need not be in the config folder [default: all]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    #[command(flatten)]
    pub upkeep: Upkeep,
}

#[derive(Args)]
pub struct Backtest {
    #[command(flatten)]
    pub named: NamedFiles,
    /// Only from this UTC day on [default: all for anchors and metrics, and the last day for views and monitors]
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub since: Option<NaiveDate>,
    /// For views and monitors: how far apart the times are that they are run at
    #[arg(long, value_name = "MINUTES", default_value = "60")]
    pub every: std::num::NonZeroU32,
}
