//! The rows of one live view as JSON, built in or the user's.

use std::hash::Hash;

use rrsi_config::{Config, Stream};
use rrsi_model::money::Nanos;
use rrsi_model::pane::calls::{CallKey, Health};
use rrsi_model::pane::ledger::{LedgerKey, Spend};
use rrsi_model::pane::views::Encoded;
use rrsi_model::pane::window::Period;
use rrsi_model::record::StepKind;
use rrsi_model::time::Time;
use rrsi_operators::SharedKey;
use rrsi_operators::live::Live;
use rrsi_operators::own_views::{OwnView, Role};
use rrsi_operators::rows::Rows;
use serde_json::{Value, json};

use crate::journal_stream::merged;

/// The columns that name a row, and the whole row unless it is gone.
pub type KeyedRow = (Value, Option<Value>);

#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("`{0}` is not a live view; `rrsi views` says why, and /v1/sql reads it")]
    NotLive(String),
    #[error("`{0}` is being filled from history")]
    Filling(String),
    #[error("`{0}` has failed: {1}")]
    Failed(String, String),
}

#[derive(Clone, Copy)]
pub enum Reading {
    Whole,
    /// For the feed alone: see [`Rows::follow`].
    Changes,
    /// The feed has no more use for them.
    Unfollow,
}

pub enum LiveView<'l> {
    BuiltIn(&'l Live, Stream),
    Own(&'l OwnView),
}

impl<'l> LiveView<'l> {
    /// The built-in ones and all the user's, whether or not they are live.
    pub fn names(config: &Config) -> impl Iterator<Item = &str> {
        let built_in = Stream::ALL.iter().filter(|stream| stream.is_view()).map(|stream| stream.name());
        built_in.chain(config.views.keys().map(String::as_str))
    }

    pub fn find(live: &'l Live, name: &str) -> Result<Self, Unavailable> {
        if let Some(stream) = Stream::from_name(name).filter(|stream| stream.is_view()) {
            return Ok(Self::BuiltIn(live, stream));
        }
        let mut all = live.own.get().into_iter().flat_map(|own| &own.all);
        let view = all.find(|view| view.definition().role == Role::View && view.definition().name == name);
        let view = view.ok_or_else(|| Unavailable::NotLive(name.into()))?;
        match view.failure() {
            Some(cause) => Err(Unavailable::Failed(name.into(), cause.into())),
            None if view.is_shown() => Ok(Self::Own(view)),
            None => Err(Unavailable::Filling(name.into())),
        }
    }

    /// In the order of their keys.
    pub fn rows(&self) -> Result<Vec<Value>, String> {
        Ok(self.read(Reading::Whole)?.into_iter().filter_map(|(_, row)| row).collect())
    }

    pub(super) fn read(&self, reading: Reading) -> Result<Vec<KeyedRow>, String> {
        Ok(match *self {
            Self::Own(view) => return own_rows(view, reading),
            Self::BuiltIn(live, Stream::CostLedger) => {
                let mut rows = read(&live.cost_ledger, reading);
                rows.sort_by(|(a, _), (b, _)| (a.0, &*a.1).cmp(&(b.0, &*b.1)));
                keyed(rows, ledger_key, |_, spend| spend_figures(spend))
            }
            Self::BuiltIn(live, Stream::Drift) => {
                keyed(sorted(read(&live.drift, reading)), |key| json!(key), |_, drift| json!(drift))
            }
            Self::BuiltIn(live, stream) => {
                let kind = if stream == Stream::ToolHealth { StepKind::Tool } else { StepKind::Model };
                let figures = |(key, period): &(CallKey, Period), health: &Health| health.row(key, *period);
                keyed(sorted(read(live.health_of(kind), reading)), |(key, period)| key.in_period(*period), figures)
            }
        })
    }
}

fn read<K: Clone + Hash + Eq, Row: Clone>(rows: &Rows<K, Row>, reading: Reading) -> Vec<(K, Option<Row>)> {
    match reading {
        Reading::Whole => rows.read().iter().map(|(key, row)| (key.clone(), Some(row.clone()))).collect(),
        Reading::Changes => rows.follow(),
        Reading::Unfollow => {
            rows.unfollow();
            Vec::new()
        }
    }
}

fn sorted<K: Ord, Row>(mut rows: Vec<(K, Row)>) -> Vec<(K, Row)> {
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    rows
}

fn keyed<K, Row>(
    rows: Vec<(K, Option<Row>)>,
    name: impl Fn(&K) -> Value,
    figures: impl Fn(&K, &Row) -> Value,
) -> Vec<KeyedRow> {
    rows.into_iter().map(|(key, row)| (name(&key), row.map(|row| merged(name(&key), figures(&key, &row))))).collect()
}

fn own_rows(view: &OwnView, reading: Reading) -> Result<Vec<KeyedRow>, String> {
    let rows: Vec<(Encoded, Option<Encoded>)> = sorted(read(&view.rows, reading));
    let keys = view.program.keys_as_json(&Vec::from_iter(rows.iter().map(|(group, _)| group)))?;
    let mut present =
        view.program.rows_as_json(&Vec::from_iter(rows.iter().filter_map(|(_, row)| row.as_ref())))?.into_iter();
    let keyed = |((_, row), key): (&(Encoded, Option<Encoded>), serde_json::Map<String, Value>)| {
        let row = row.as_ref().and_then(|_| present.next());
        (key.clone().into(), row.map(|row| merged(row.into(), key.into())))
    };
    Ok(rows.iter().zip(keys).map(keyed).collect())
}

fn ledger_key((day, key): &(Time, SharedKey<LedgerKey>)) -> Value {
    merged(json!({"day": day.utc().date_naive()}), json!(**key))
}

fn spend_figures(Spend { usage, cost, unpriced_steps }: &Spend) -> Value {
    json!({
        "steps": usage.steps, "input_tokens": usage.input_tokens, "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens, "output_tokens": usage.output_tokens,
        "cost_usd": cost.map(Nanos::dollars), "unpriced_steps": unpriced_steps,
    })
}
