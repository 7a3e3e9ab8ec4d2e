//! What `serve` keeps for recall: the shelf, helpers that embed a query and read a session, and
//! the servings that are not yet stored. None of it starts before the first recall.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use rrsi_control::{Shelf, Work, working_memory};
use rrsi_model::memory::{Recall, Recalled, Serving, Vector, WORKING_MEMORY, WorkingMemory};
use rrsi_model::models::Models;
use rrsi_model::time::Time;
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;

use super::server::{Part, Server};
use crate::site::Site;

/// A sync for each recall would cost more than the recall. A crash loses both arms alike.
const STORE_EVERY: Duration = Duration::from_millis(500);
/// The first recall is what starts sessions being remembered, so it gives that a moment.
const FIRST_WAIT: Duration = Duration::from_secs(10);

struct Helpers {
    site: Site,
    models: rrsi_inference::Runner,
    /// Not those of `/v1/sql`, where an agent would wait for a dashboard.
    sql: rrsi_sql::Runner,
}

pub struct Recalls {
    history: Arc<Writer>,
    shelf: Mutex<Option<Shelf>>,
    idle: Mutex<Vec<Helpers>>,
    servings: Mutex<Vec<Serving>>,
}

impl Recalls {
    pub fn new(history: Arc<Writer>) -> Self {
        let (shelf, idle, servings) = Default::default();
        Self { history, shelf, idle, servings }
    }

    pub fn answer(&self, site: Site, request: &Recall) -> Result<Recalled> {
        let mut helpers = match self.idle.lock().pop() {
            Some(idle) if Arc::ptr_eq(&idle.site.config, &site.config) => idle,
            Some(idle) if idle.site.config.harness.models == site.config.harness.models => {
                Helpers { sql: site.query_runner(), site, ..idle }
            }
            _ => Helpers { models: site.models(), sql: site.query_runner(), site },
        };
        let answer = self.answer_with(&mut helpers, request);
        self.idle.lock().push(helpers);
        answer
    }

    fn answer_with(&self, Helpers { site, models, sql }: &mut Helpers, request: &Recall) -> Result<Recalled> {
        let (query, working) = std::thread::scope(|scope| {
            let working = scope.spawn(|| self.working_memory(site, sql, request));
            let query = (!request.query.trim().is_empty()).then(|| models.embed(&request.query));
            (query.transpose(), working.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (query, working, mut slot) = (query?.map(|embedding| Vector::of(&embedding)), working?, self.shelf.lock());
        let shelf = slot.take().map_or_else(|| open_shelf(site), Ok)?;
        let shelf = slot.insert(shelf);
        shelf.refresh(&site.config, models)?;
        let (recalled, servings) =
            shelf.recall(&site.config, request, query.as_ref(), working.as_ref(), Time::now())?;
        self.servings.lock().extend(servings);
        Ok(recalled)
    }

    /// A session that has just begun has no step, and costs no query.
    fn working_memory(
        &self,
        site: &Site,
        sql: &mut rrsi_sql::Runner,
        request: &Recall,
    ) -> Result<Option<WorkingMemory>> {
        let ended_at = request
            .session_id
            .as_ref()
            .map(|id| self.history.session_end(id))
            .transpose()
            .map_err(|error| anyhow::anyhow!(error))?;
        if ended_at.flatten().is_none_or(|ended_at| ended_at < Time::now() - WORKING_MEMORY) {
            return Ok(None);
        }
        let snapshot = Catalog::open_to_read(&site.folder)?.snapshot()?;
        Ok(working_memory(sql, request, snapshot)?)
    }

    pub fn store_servings(&self, site: &Site) -> Result<()> {
        let servings = std::mem::take(&mut *self.servings.lock());
        if !servings.is_empty() {
            Catalog::open(&site.folder)?
                .record_servings(&servings, Time::now() + site.config.regularization.rollout.settle())?;
        }
        Ok(())
    }
}

fn open_shelf(site: &Site) -> Result<Shelf> {
    let (catalog, settings) = (Catalog::open(&site.folder)?, &site.config.harness);
    if !catalog.is_recall_used()? {
        catalog.set_recall_used()?;
        let (commit, key, began) =
            (catalog.snapshot()?.commit, Work::RememberAtOnce.key(&settings.models.embeddings), Instant::now());
        let will_remember = settings.recall.remember != Some(false) && settings.models.cores.0 > 0.0;
        while will_remember && catalog.studied(&key)? < commit && began.elapsed() < FIRST_WAIT {
            std::thread::sleep(STORE_EVERY / 10);
        }
    }
    Ok(Shelf::new(catalog))
}

/// If agents have recalled before, the model and the shelf are loaded before one has to wait for them.
pub fn run(server: &Server) {
    let site = server.site();
    if Catalog::open_to_read(&site.folder).and_then(|catalog| catalog.is_recall_used()).unwrap_or(false) {
        let warmed = server.recalls.answer(site, &Recall { query: "ready".into(), ..Recall::default() });
        warmed.err().into_iter().for_each(|error| tracing::error!("recall is not ready: {error:#}"));
    }
    loop {
        std::thread::sleep(STORE_EVERY);
        let problem = server.recalls.store_servings(&server.site()).err();
        server.note_problem(
            Part::Recall,
            problem.map(|error| format!("what sessions recalled is not being judged: {error:#}")),
        );
    }
}
