//! `rrsi cost`.

use clap::Args;
use rrsi_sql::cost::Question;

use super::{Folders, RowFormat};

#[derive(Args)]
pub struct Cost {
    #[command(flatten)]
    pub question: Question,
    /// csv has only the spend
    #[arg(long, default_value = "text")]
    pub format: RowFormat,
    #[command(flatten)]
    pub folders: Folders,
}
