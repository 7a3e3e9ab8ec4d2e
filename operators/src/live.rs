//! The rows of the live views as the dataflow last put them out, for other threads to read.
//! Nothing is computed here.

use std::sync::atomic::{AtomicBool, AtomicU64};

use foldhash::HashMap;
use parking_lot::Mutex;
use rrsi_judge::drift::Drift;
use rrsi_model::history::Progress;
use rrsi_model::pane::calls::{CallKey, Health};
use rrsi_model::pane::ledger::{LedgerKey, Spend};
use rrsi_model::pane::scores::ScoreKey;
use rrsi_model::pane::window::Period;
use rrsi_model::time::Time;

use crate::SharedKey;
use crate::call_totals::CallTotals;

pub type Rows<K, Row> = Mutex<HashMap<K, Row>>;

#[derive(Default)]
pub struct Live {
    /// The rows of `tool_health` and of `model_health`.
    pub health: Rows<(CallKey, Period), Health>,
    /// By day, for the clock's month.
    pub cost_ledger: Rows<(Time, SharedKey<LedgerKey>), Spend>,
    pub drift: Rows<ScoreKey, Drift>,
    /// Since the run began. Only `serve` counts them.
    pub call_totals: Rows<CallKey, CallTotals>,
    /// Grows whenever a row has changed.
    pub revision: AtomicU64,
    /// The views show what history held when the run began.
    pub is_restored: AtomicBool,
    /// What this run has committed.
    pub committed: Mutex<Progress>,
}
