//! The rows of the live views as the dataflow last put them out, for other threads to read.
//! Nothing is computed here.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use foldhash::HashMap;
use parking_lot::Mutex;
use rrsi_judge::drift::Drift;
use rrsi_model::history::Progress;
use rrsi_model::pane::calls::{CallKey, Health};
use rrsi_model::pane::ledger::{LedgerKey, Spend};
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::pane::window::Period;
use rrsi_model::record::StepKind;
use rrsi_model::time::Time;

use crate::SharedKey;
use crate::call_totals::CallTotals;
use crate::own_views::OwnViews;
use crate::rows::Rows;

#[derive(Default)]
pub struct Live {
    pub tool_health: Rows<(CallKey, Period), Health>,
    pub model_health: Rows<(CallKey, Period), Health>,
    /// By day, for the clock's month.
    pub cost_ledger: Rows<(Time, SharedKey<LedgerKey>), Spend>,
    pub drift: Rows<ScoreKey, Drift>,
    /// The user's views and metrics. They are set before the dataflow starts, in every process.
    pub own: OnceLock<OwnViews>,
    /// Since the run began. Only `serve` counts them.
    pub call_totals: Mutex<HashMap<CallKey, CallTotals>>,
    /// The views show what history held when the run began.
    pub is_restored: AtomicBool,
    /// What this run has committed.
    pub committed: Mutex<Progress>,
}

impl Live {
    pub fn health_of(&self, kind: StepKind) -> &Rows<(CallKey, Period), Health> {
        if kind == StepKind::Model { &self.model_health } else { &self.tool_health }
    }

    /// The rows of both.
    pub fn health(&self) -> Vec<((CallKey, Period), Health)> {
        let rows = |rows: &Rows<_, _>| Vec::from_iter(rows.read().clone());
        [rows(&self.tool_health), rows(&self.model_health)].concat()
    }
}
