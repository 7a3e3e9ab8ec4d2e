//! Sums of panes that outlive a query, so that the next one reads only the commits since.
//!
//! They only spare work: a query that they do not fit, such as a replay, sums the stored panes anew.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use parking_lot::Mutex;
use rrsi_decisions::query::Snapshot;
use rrsi_model::time::Time;
use rrsi_store::files::FileKind;

use super::QueryContext;
use crate::statement::Literal;

pub trait PaneSum {
    /// All that the sum depends on, beside the panes.
    type Basis: Clone + PartialEq;
    const KINDS: &[FileKind];

    fn new(basis: &Self::Basis) -> Self;

    /// The start of the oldest pane that counts.
    fn since(basis: &Self::Basis) -> Option<Time>;

    /// `now` never goes back.
    fn add(&mut self, kind: FileKind, panes: &RecordBatch, now: Time) -> rrsi_store::Result<()>;
}

struct Summed<S: PaneSum> {
    basis: S::Basis,
    snapshot: Snapshot,
    sum: S,
}

pub struct RunningSum<S: PaneSum>(Mutex<Option<Summed<S>>>);

impl<S: PaneSum> Default for RunningSum<S> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<S: PaneSum> RunningSum<S> {
    /// Lends `read` the sum as of the query's snapshot.
    pub async fn read<T>(
        &self,
        context: &QueryContext<'_>,
        basis: S::Basis,
        read: impl FnOnce(&mut S) -> T,
    ) -> Result<T> {
        let snapshot = context.query.snapshot;
        let sees_what_is_stored = context.query.sees_all_history();
        let fits = |known: &Summed<S>| {
            known.basis == basis && known.snapshot.commit <= snapshot.commit && known.snapshot.now <= snapshot.now
        };
        let known = self.0.lock().take_if(|_| sees_what_is_stored).filter(fits);
        let caught_up = match known {
            Some(known) => catch_up(context, known).await?,
            None => None,
        };
        let mut sum = match caught_up {
            Some(sum) => sum,
            None => sum_anew(context, &basis).await?,
        };
        let result = read(&mut sum);
        if sees_what_is_stored {
            *self.0.lock() = Some(Summed { basis, snapshot, sum });
        }
        Ok(result)
    }
}

pub async fn sum_anew<S: PaneSum>(context: &QueryContext<'_>, basis: &S::Basis) -> Result<S> {
    let mut sum = S::new(basis);
    add_panes(context, &mut sum, S::since(basis), None).await?;
    Ok(sum)
}

/// `None` if the compactor has summed its last commit together with later ones.
async fn catch_up<S: PaneSum>(context: &QueryContext<'_>, mut known: Summed<S>) -> Result<Option<S>> {
    let commit = known.snapshot.commit;
    let can_go_on = || S::KINDS.iter().all(|kind| context.catalog.manifest().files(*kind, commit).is_ok());
    if commit == context.query.snapshot.commit {
        return Ok(Some(known.sum));
    }
    if !can_go_on() {
        return Ok(None);
    }
    add_panes(context, &mut known.sum, S::since(&known.basis), Some(commit)).await?;
    // It may have done so meanwhile.
    Ok(can_go_on().then_some(known.sum))
}

async fn add_panes<S: PaneSum>(
    context: &QueryContext<'_>,
    sum: &mut S,
    since: Option<Time>,
    after_commit: Option<i64>,
) -> Result<()> {
    let is_in_range = if since.is_some() { "start >= $since" } else { "true" };
    let is_new = after_commit.map(|commit| format!("AND commit_id > {commit}")).unwrap_or_default();
    let literals = Vec::from_iter(since.map(|since| ("since", Literal::Time(since))));
    for kind in S::KINDS {
        let sql = format!("SELECT * FROM {kind} WHERE {is_in_range} {is_new}");
        context.scan(&sql, &literals, |panes| sum.add(*kind, panes, context.query.snapshot.now)).await?;
    }
    Ok(())
}
