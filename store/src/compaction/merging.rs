//! Merges small files where they are. `serve` commits up to four times a second, and a query must
//! not open every file of every one of those commits.

use rrsi_findings::cohort_panes::{CohortKey, CohortSums};
use rrsi_findings::failure_panes::{FailureKey, Failures};
use rrsi_model::time::Time;

use super::rewriting::rewrite;
use super::summing::Summing;
use super::{Compactor, small_files};
use crate::Result;
use crate::catalog::Catalog;
use crate::files::builder::NewFile;
use crate::files::{FileEntry, FileKind, Tier, panes};

impl Compactor<'_> {
    pub(super) fn merge_small_files(&mut self, kind: FileKind) -> Result<bool> {
        let horizon = self.horizon();
        let settled = self.last_commit_by(horizon)?;
        let inputs = small_files::next_merge(&self.writer.history.files.read()[&kind], settled);
        inputs.map_or(Ok(false), |inputs| self.merge(&inputs, horizon).map(|()| true))
    }

    /// For the end of a run that read a busy log: each commit has stored much the same call panes again,
    /// and every anchor would sum them. Nothing is done while a query may stand between those commits.
    pub fn sum_busy_panes(&mut self) -> Result<()> {
        let groups = small_files::busy_stretches(&self.writer.history.files.read()[&FileKind::CallPanes]);
        if self.writer.folder.may_have_readers() {
            return Ok(());
        }
        groups.iter().try_for_each(|inputs| self.merge(inputs, self.horizon()))
    }

    /// Panes are also summed once they are too old for a running query, but never across a decision's commit.
    fn merge(&mut self, inputs: &[FileEntry], horizon: Time) -> Result<()> {
        self.check_space()?;
        let objects = &self.writer.history.objects;
        let file = NewFile::merging(inputs, Tier::Hot, &objects.location_of_new_files);
        let (entry, content) = match inputs[0].kind {
            FileKind::CallPanes => {
                self.summing(inputs, horizon)?.write(file, objects, panes::decode_calls, panes::encode_calls)
            }
            FileKind::LedgerPanes => {
                self.summing(inputs, horizon)?.write(file, objects, panes::decode_ledger, panes::encode_ledger)
            }
            FileKind::ScorePanes => {
                self.summing(inputs, horizon)?.write(file, objects, panes::decode_scores, panes::encode_scores)
            }
            FileKind::LoadPanes => {
                self.summing(inputs, horizon)?.write(file, objects, panes::decode_load, panes::encode_load)
            }
            FileKind::ArmPanes => {
                self.summing(inputs, horizon)?.write(file, objects, panes::decode_arms, panes::encode_arms)
            }
            FileKind::FailurePanes => {
                let decode = panes::decode_packed::<FailureKey, Failures>;
                self.summing(inputs, horizon)?.write(file, objects, decode, panes::encode_packed)
            }
            FileKind::CohortPanes => {
                let decode = panes::decode_packed::<CohortKey, CohortSums>;
                self.summing(inputs, horizon)?.write(file, objects, decode, panes::encode_packed)
            }
            FileKind::ViewPanes => {
                let (kept, settled, clock) = {
                    let catalog = &self.writer.state.lock().catalog;
                    (
                        catalog.manifest().kept_views()?,
                        catalog.manifest().last_commit_by(horizon)?,
                        clock_at(catalog, horizon)?,
                    )
                };
                let is_needed = |view: i64, expires_at: Time| {
                    expires_at > clock && kept.iter().any(|kept| kept.id == view && kept.failure.is_none())
                };
                // No decision pins these, since a replay works its views out from the steps.
                let summing = Summing::new(inputs, settled, &[], clock);
                summing.write(file, objects, |batch| panes::decode_views_if(batch, is_needed), panes::encode_views)
            }
            _ => rewrite(inputs, file, Time::MIN, objects),
        }?;
        objects.put(&entry.path, content)?;
        self.writer.replace(inputs, Some(entry))?;
        self.work.compacted_files += inputs.len();
        Ok(())
    }

    fn summing<'i>(&self, inputs: &'i [FileEntry], horizon: Time) -> Result<Summing<'i>> {
        let catalog = &self.writer.state.lock().catalog;
        let pins =
            catalog.manifest().pins_from(inputs.iter().map(|input| input.first_commit).min().unwrap_or_default())?;
        Ok(Summing::new(inputs, catalog.manifest().last_commit_by(horizon)?, &pins, clock_at(catalog, horizon)?))
    }
}

/// No running query has an earlier clock. Without `serve`, that is at the newest step.
fn clock_at(catalog: &Catalog, horizon: Time) -> Result<Time> {
    Ok(catalog.manifest().checkpoint()?.newest_step.unwrap_or_default().min(horizon))
}
