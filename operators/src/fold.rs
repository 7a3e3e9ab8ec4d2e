//! Steps on their way into panes. This runs for every step, so labels stay numbers, and
//! durations are only collected; names and order come back once, at the end.

use foldhash::HashMap;
use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::dictionary::{Dictionary, LabelNumber, Renumbering};
use rrsi_model::pane::calls::{CallKey, Cell, pane_start};
use rrsi_model::pane::ledger::{Bill, Billing, LedgerKey, Usage};
use rrsi_model::pane::load::LoadFold;
use rrsi_model::pane::{Additive, Pane, Panes};
use rrsi_model::record::LabelField::{Agent, Model, Tenant, Tool};
use rrsi_model::record::{StepKind, UNKNOWN_MODEL};
use rrsi_model::time::{DAY, Time};

/// Two numbers as one, which hashes in one go.
type Pair = u64;

fn pair(first: LabelNumber, second: LabelNumber) -> Pair {
    u64::from(first) << 32 | u64::from(second)
}

#[derive(Default)]
pub struct Fold {
    labels: Dictionary,
    /// By agent and tool, then the model of a model call.
    cells: HashMap<(Pair, Option<LabelNumber>, Time), Vec<Cell>>,
    /// By agent and tool, then tenant and model.
    usage: HashMap<(Pair, Pair, Time, Billing), Usage>,
    load: LoadFold,
    clock: Time,
}

impl Fold {
    /// `clock` may lag the true clock, but must not be ahead of it.
    pub fn add(&mut self, batch: &Batch, clock: Time) {
        self.clock = clock;
        let mut numbers = Renumbering::new(batch.dictionary(), &mut self.labels);
        for step in batch.steps() {
            let facts = &step.facts;
            let mut number = |field| numbers.of(step.number(field));
            let tool = number(Tool);
            let model = number(Model);
            let caller = pair(number(Agent), tool);
            let payer = pair(number(Tenant), model);
            self.load.add(tool, model, facts);
            let called_model = (facts.kind == StepKind::Model).then(|| number(step.model_as_called()));
            let cells = self.cells.entry((caller, called_model, pane_start(facts.ts, clock))).or_default();
            cells.push(Cell::new(facts.failure_class, facts.non_production, facts.duration_ms));
            let (billing, usage) = Usage::of_step(facts);
            self.usage.entry((caller, payer, facts.ts.floor(DAY), billing)).or_default().add(&usage);
        }
    }

    /// The ledger has a pane for each [`Billing`] of a key.
    pub fn into_panes(self) -> Panes {
        let label = |number: Pair| self.labels.label(number as LabelNumber).map(Label::from);

        // The clock has moved on, so panes that were fine when begun may now be coarse.
        let mut cells: HashMap<_, Vec<Cell>> = HashMap::default();
        for ((caller, model, start), mut more) in self.cells {
            cells.entry((caller, model, pane_start(start, self.clock))).or_default().append(&mut more);
        }
        let calls = cells.into_iter().map(|((caller, model, start), mut cells)| {
            cells.sort_unstable();
            let value = cells.chunk_by(PartialEq::eq).map(|same| (same[0], same.len() as i64)).collect();
            let model = model.map(|model| label(model.into()).unwrap_or(UNKNOWN_MODEL.into()));
            Pane {
                key: CallKey { agent: label(caller >> 32).unwrap_or_default(), tool: label(caller), model },
                start,
                value,
            }
        });
        let ledger = self.usage.into_iter().map(|((caller, payer, start, billing), usage)| {
            let agent = label(caller >> 32).unwrap_or_default();
            let key = LedgerKey { agent, tenant: label(payer >> 32), model: label(payer), tool: label(caller) };
            Pane { key, start, value: Bill::one(billing, usage) }
        });
        Panes {
            calls: calls.collect(),
            ledger: ledger.collect(),
            load: self.load.into_panes(&self.labels),
            ..Panes::default()
        }
    }
}
