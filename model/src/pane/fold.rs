//! Steps on their way into panes. This runs for every step, so labels become small numbers
//! first, and durations are only collected; names and order come back once, at the end.

use foldhash::HashMap;

use super::calls::{CallKey, Cell, pane_start};
use super::ledger::{Bill, Billing, LedgerKey, Usage};
use super::{Additive, Pane, PaneSums, Panes};
use crate::Label;
use crate::batch::Row;
use crate::record::Text;
use crate::time::{DAY, Time};

/// Zero is an absent label.
type LabelNumber = u32;

#[derive(Default)]
pub struct Fold {
    numbers: HashMap<Box<[u8]>, LabelNumber>,
    labels: Vec<Label>,
    /// By agent and tool.
    cells: HashMap<([LabelNumber; 2], Time), Vec<Cell>>,
    /// By agent, tenant, model and tool.
    usage: HashMap<([LabelNumber; 4], Time, Billing), Usage>,
    clock: Time,
}

impl Fold {
    /// `clock` may lag the true clock, but must not be ahead of it.
    pub fn add<'b>(&mut self, steps: impl Iterator<Item = Row<'b>>, clock: Time) {
        self.clock = clock;
        for step in steps {
            let facts = step.facts;
            let mut number = |field| self.number(step.get(field));
            let labels @ [agent, .., tool] =
                [number(Text::Agent), number(Text::Tenant), number(Text::Model), number(Text::Tool)];
            let cells = self.cells.entry(([agent, tool], pane_start(facts.ts, clock))).or_default();
            cells.push(Cell::new(facts.failure_class, facts.duration_ms));
            let (billing, usage) = Usage::of_step(facts);
            self.usage.entry((labels, facts.ts.floor(DAY), billing)).or_default().add(&usage);
        }
    }

    #[inline]
    fn number(&mut self, label: Option<&str>) -> LabelNumber {
        let Some(label) = label else { return 0 };
        self.numbers.get(label.as_bytes()).copied().unwrap_or_else(|| {
            self.labels.push(label.into());
            self.numbers.insert(label.as_bytes().into(), self.labels.len() as LabelNumber);
            self.labels.len() as LabelNumber
        })
    }

    pub fn into_panes(self) -> Panes {
        let label = |number: LabelNumber| number.checked_sub(1).map(|index| self.labels[index as usize].clone());

        // The clock has moved on, so panes that were fine when begun may now be coarse.
        let mut cells: HashMap<_, Vec<Cell>> = HashMap::default();
        for ((labels, start), mut more) in self.cells {
            cells.entry((labels, pane_start(start, self.clock))).or_default().append(&mut more);
        }
        let calls = cells.into_iter().map(|(([agent, tool], start), cells)| Pane {
            key: CallKey { agent: label(agent).unwrap_or_default(), tool: label(tool) },
            start,
            value: cells.into_iter().map(|cell| (cell, 1)).collect(),
        });

        let mut ledger = PaneSums::<LedgerKey, Bill>::default();
        for ((labels, day, billing), usage) in self.usage {
            let [agent, tenant, model, tool] = labels.map(label);
            ledger
                .at(LedgerKey { agent: agent.unwrap_or_default(), tenant, model, tool }, day)
                .add_entry(billing, usage);
        }
        Panes { calls: calls.collect(), ledger: ledger.into_panes(), scores: Vec::new() }
    }
}
