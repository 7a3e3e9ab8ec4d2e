//! Takes the sessions of new commits to the models, a page at a time. Pages go by the hash of the
//! session's id, so wherever the work stops, it has had the same share of every arm.

use std::time::{Duration, Instant};

use rrsi_model::episode::Episode;
use rrsi_model::memory::{Memory, Vector};
use rrsi_model::models::Models;
use rrsi_model::query::{Query, Snapshot, Sql};
use rrsi_model::time::{DAY, Time};
use serde::Deserialize;

use super::evaluator::Scoring;
use crate::{Control, Result};

const PAGE: usize = 200;
const SMALL_PAGE: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// A session with a score or an answer has finished, so it need not wait to settle.
    RememberAtOnce,
    RememberSettled,
    Score,
}

#[derive(Deserialize)]
struct Listed {
    session_id: String,
    session_hash: i64,
}

/// The commits that one kind of work is going through, and how far it is.
struct Pass {
    key: String,
    after: i64,
    through: i64,
    last_hash: Option<i64>,
    began: Instant,
}

pub struct Study {
    work: Work,
    /// After this long, what is left of a pass gives way to newer commits.
    patience: Duration,
    page: usize,
    pass: Option<Pass>,
    finished_through: i64,
    /// How many sessions it has remembered or scored.
    pub done: u64,
}

impl Study {
    pub fn new(work: Work, patience: Duration) -> Self {
        Self { work, patience, page: PAGE, pass: None, finished_through: 0, done: 0 }
    }

    /// For work under a budget, which can rest only between pages.
    pub fn in_small_pages(self) -> Self {
        Self { page: SMALL_PAGE, ..self }
    }

    pub fn is_through(&self, commit: i64) -> bool {
        self.finished_through >= commit
    }
}

impl Work {
    /// Under which the store keeps how far it has come. Another model starts again.
    pub fn key(self, model: &str) -> String {
        format!("{}:{model}", ["at_once", "settled", "score"][self as usize])
    }
}

impl<S: Sql> Control<S> {
    /// Does one page. False if there was nothing to do.
    pub fn study(&mut self, study: &mut Study, models: &mut dyn Models) -> Result<bool> {
        let (snapshot, settings) = (self.snapshot()?, &self.config.harness);
        let scoring = if study.work == Work::Score { self.scoring()? } else { None };
        let key = match (&scoring, study.work) {
            (Some(scoring), work) => work.key(&scoring.name()),
            (None, Work::Score) => return Ok(false),
            _ if !settings.recall.remember.map_or_else(|| self.catalog.is_recall_used(), Ok)? => return Ok(false),
            (None, work) => work.key(&settings.models.embeddings),
        };
        let newest = match study.work == Work::RememberAtOnce || snapshot.read_since.is_some() {
            true => snapshot.commit,
            false => self.catalog.last_commit_by(snapshot.wall_now - self.config.regularization.rollout.settle())?,
        };
        let after = self.catalog.studied(&key)?;
        let mut pass = match study.pass.take().filter(|pass| pass.key == key) {
            Some(pass) => pass,
            None if newest <= after => return Ok(false),
            None => Pass { key, after, through: newest, last_hash: None, began: Instant::now() },
        };

        let page = self.next_page(&pass, study.page, scoring.as_ref(), snapshot)?;
        let is_last = page.len() < study.page || (newest > pass.through && pass.began.elapsed() > study.patience);
        pass.last_hash = page.last().map(|listed| listed.session_hash);
        if !page.is_empty() {
            let episodes = self.episodes(page.into_iter().map(|listed| listed.session_id), snapshot)?;
            study.done += match &scoring {
                Some(scoring) => self.score(&episodes, scoring, models)?,
                None => self.remember(&episodes, models, snapshot.now)?,
            };
        }
        if is_last {
            self.catalog.set_studied(&pass.key, pass.through)?;
            study.finished_through = pass.through;
        } else {
            study.pass = Some(pass);
        }
        Ok(true)
    }

    /// A session with a later commit belongs to a later pass.
    fn next_page(
        &mut self,
        pass: &Pass,
        size: usize,
        scoring: Option<&Scoring>,
        snapshot: Snapshot,
    ) -> Result<Vec<Listed>> {
        let Pass { after, through, last_hash, .. } = pass;
        let rest = last_hash.map_or(String::new(), |hash| format!("AND session_hash > {hash}"));
        let wanted = scoring.map_or("true".into(), Scoring::condition);
        let sql = format!(
            "SELECT session_id, session_hash FROM session_summaries WHERE commit_id > {after} {rest} GROUP BY 1, 2
             HAVING max(commit_id) <= {through} AND max(ended_at) >= $oldest AND {wanted} ORDER BY 2 LIMIT {size}"
        );
        let oldest = snapshot.now - self.config.harness.recall.max_days.get() * DAY;
        Ok(self.sql.ask(&Query::new(sql, snapshot).with("oldest", oldest))?.into_rows()?)
    }

    fn remember(&self, episodes: &[Episode], models: &mut dyn Models, now: Time) -> Result<u64> {
        let (embeddings, mut new) = (&self.config.harness.models.embeddings, Vec::new());
        for episode in episodes {
            match Memory::of(episode).zip(episode.task.as_ref()) {
                Some((memory, _)) if self.catalog.is_remembered(&memory, embeddings)? => {}
                Some((memory, task)) => new.push((memory, Vector::of(&models.embed(task)?))),
                // A later record may have named another tenant.
                None if episode.is_mixed => self.catalog.forget(&episode.session_id)?,
                None => {}
            }
        }
        self.catalog.atomically(|| {
            new.iter().try_for_each(|(memory, vector)| self.catalog.remember(memory, embeddings, vector, now))
        })?;
        Ok(new.len() as u64)
    }
}
