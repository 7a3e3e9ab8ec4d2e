//! What `serve` keeps for recall: the index, helpers that embed a query and read a session, and
//! the servings that are not yet stored. None of it starts before the first recall.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use rrsi_memory::embedder::EmbeddingJob;
use rrsi_memory::models::Models;
use rrsi_memory::recall::{Recall, Recalled, Vector, WORKING_MEMORY, WorkingMemory};
use rrsi_memory::vector_index::{VectorIndex, working_memory};
use rrsi_model::time::Time;
use rrsi_store::Writer;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::memories::Serving;

use crate::context::AppContext;

/// A sync for each recall would cost more than the recall. A crash loses both arms alike.
pub const STORE_EVERY: Duration = Duration::from_millis(500);
/// The first recall is what starts sessions being remembered, so it gives that a moment.
const FIRST_WAIT: Duration = Duration::from_secs(10);

struct Helpers {
    context: AppContext,
    models: rrsi_inference::Runner,
    /// Not those of `/v1/sql`, where an agent would wait for a dashboard.
    sql: rrsi_sql::Runner,
}

pub struct Recalls {
    history: Arc<Writer>,
    index: Mutex<Option<VectorIndex>>,
    idle: Mutex<Vec<Helpers>>,
    servings: Mutex<Vec<Serving>>,
}

impl Recalls {
    pub fn new(history: Arc<Writer>) -> Self {
        Self { history, index: Default::default(), idle: Default::default(), servings: Default::default() }
    }

    pub fn answer(&self, context: AppContext, request: &Recall) -> Result<Recalled> {
        let mut helpers = match self.idle.lock().pop() {
            Some(idle) if Arc::ptr_eq(&idle.context.config, &context.config) => idle,
            Some(idle) if idle.context.config.harness.models == context.config.harness.models => {
                Helpers { sql: context.query_runner(), context, ..idle }
            }
            _ => Helpers { models: context.models(), sql: context.query_runner(), context },
        };
        let answer = self.answer_with(&mut helpers, request);
        self.idle.lock().push(helpers);
        answer
    }

    fn answer_with(&self, Helpers { context, models, sql }: &mut Helpers, request: &Recall) -> Result<Recalled> {
        let (query, working) = std::thread::scope(|scope| {
            let working = scope.spawn(|| self.working_memory(context, sql, request));
            let query = (!request.query.trim().is_empty()).then(|| models.embed(&request.query));
            (query.transpose(), working.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let query = query?.map(|embedding| Vector::of(&embedding));
        let working = working?;
        let mut slot = self.index.lock();
        let index = slot.take().map_or_else(|| open_index(context), Ok)?;
        let index = slot.insert(index);
        index.refresh(&context.config, models)?;
        let (recalled, servings) =
            index.recall(&context.config, request, query.as_ref(), working.as_ref(), Time::now())?;
        self.servings.lock().extend(servings);
        Ok(recalled)
    }

    /// A session that has just begun has no step, and costs no query.
    fn working_memory(
        &self,
        context: &AppContext,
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
        let snapshot = Catalog::open_to_read(&context.folder)?.snapshot()?;
        Ok(working_memory(sql, request, snapshot)?)
    }

    /// If agents have recalled before, the model and the index are loaded before one has to wait for them.
    pub fn warm_up(&self, context: AppContext) {
        let is_used = Catalog::open_to_read(&context.folder).and_then(|catalog| catalog.memories().is_recall_used());
        if is_used.unwrap_or(false)
            && let Err(error) = self.answer(context, &Recall { query: "ready".into(), ..Recall::default() })
        {
            tracing::error!(part = "recall", "recall is not ready: {error:#}");
        }
    }

    pub fn store_servings(&self, context: &AppContext) -> Result<()> {
        let servings = std::mem::take(&mut *self.servings.lock());
        if !servings.is_empty() {
            Catalog::open(&context.folder)?
                .memories()
                .record_servings(&servings, Time::now() + context.config.regularization.rollout.settle())?;
        }
        Ok(())
    }
}

fn open_index(context: &AppContext) -> Result<VectorIndex> {
    let catalog = Catalog::open(&context.folder)?;
    let settings = &context.config.harness;
    if !catalog.memories().is_recall_used()? {
        catalog.memories().set_recall_used()?;
        let commit = catalog.snapshot()?.commit;
        let key = EmbeddingJob::RememberAtOnce.key(&settings.models.embeddings);
        let began = Instant::now();
        let will_remember = settings.recall.remember != Some(false) && settings.models.cores.0 > 0.0;
        while will_remember && catalog.memories().studied(&key)? < commit && began.elapsed() < FIRST_WAIT {
            std::thread::sleep(STORE_EVERY / 10);
        }
    }
    Ok(VectorIndex::new(catalog))
}
