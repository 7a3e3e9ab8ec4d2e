//! Looks at decisions and at the user's SQL, and changes nothing.

mod backtest;
mod case_file;
mod cases;
mod explain;
mod history;
mod replay;
mod row_cases;

use std::sync::Arc;

use rrsi_config::Config;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::PastDecision;

use crate::ControlError::Refused;
use crate::Result;

pub use self::backtest::{Backtest, Difference, Effect, backtest};
pub use self::case_file::Cases;
pub use self::cases::{CaseResult, run_cases};
pub use self::explain::{Explanation, RolloutState, explain};
pub use self::history::{
    MetricInRollout, MonitorEpisode, ViewAtTime, backtest_metric, backtest_monitor, backtest_view,
};
pub use self::replay::{Replayed, replay};
pub use self::row_cases::{RowCases, run_row_cases};

fn decisions_on(catalog: &Catalog, id: &str) -> Result<Vec<PastDecision>> {
    let decisions = catalog.journal().past_decisions(id)?;
    if decisions.is_empty() { Err(Refused(format!("there is no suggestion `{id}`"))) } else { Ok(decisions) }
}

/// A query runner under a past config. Neighbouring decisions mostly share one, so the last is kept.
struct PastRunners<'a, S, F> {
    catalog: &'a Catalog,
    start: F,
    last: Option<(i64, Arc<Config>, S)>,
}

impl<'a, S, F: Fn(&Arc<Config>) -> S> PastRunners<'a, S, F> {
    fn new(catalog: &'a Catalog, start: F) -> Self {
        Self { catalog, start, last: None }
    }

    fn under(&mut self, config_id: i64) -> Result<(&Config, &mut S)> {
        let last = match self.last.take().filter(|(known, ..)| *known == config_id) {
            Some(last) => last,
            None => {
                let config = Arc::new(self.catalog.journal().past_config(config_id)?);
                (config_id, Arc::clone(&config), (self.start)(&config))
            }
        };
        let (_, config, runner) = self.last.insert(last);
        Ok((config, runner))
    }
}
