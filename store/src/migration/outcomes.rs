//! Format 7 to 8: each session summary gains its outcome, which is worked out from the stored records.
//! The panes of findings are summed on the way.
//!
//! Summaries and records are read together, commit by commit, so a query as of any commit sees the outcome as it then
//! stood. The old summary is merged in too, since retention may have removed the records that gave its labels and score.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Int64Array, RecordBatch};
use foldhash::HashMap;
use rrsi_config::Config;
use rrsi_findings::Fold;
use rrsi_findings::cohort_panes::CohortPane;
use rrsi_findings::failure_panes::FailurePane;
use rrsi_formats::classify::is_transient;
use rrsi_model::Label;
use rrsi_model::batch::Batch;
use rrsi_model::record::{
    Arrival, DEFAULT_LABEL, Facts, FailureClass, LabelField, Record, StepKind, TextField, Texts, TimeSource, Tokens,
};
use rrsi_model::session::{Session, session_hash, summarize};
use rrsi_model::time::Time;

use super::MigrationContext;
use super::next_file::NextFile;
use crate::columns::{Cells, column, flags, texts, values};
use crate::files::panes::encode_packed;
use crate::files::{FileEntry, FileKind, sessions};
use crate::objects::Objects;
use crate::{Result, StoreError};

type Parts = Vec<(Label, Arc<Session>)>;

/// What has been read of one commit.
#[derive(Default)]
struct Unfinished {
    parts: Parts,
    for_findings: Fold,
}

pub(super) fn rebuild_summaries(context: &mut MigrationContext<'_>) -> Result<Vec<FileEntry>> {
    let summaries = context.catalog.manifest().files(FileKind::SessionSummaries, i64::MAX)?;
    let mut files = [context.catalog.manifest().files(FileKind::Records, i64::MAX)?, summaries.clone()].concat();
    files.sort_by_key(|file| file.first_commit);
    let mut rebuilder = Rebuilder::new(last_commits(&summaries, context)?);
    let mut done = 0;
    let due = files.iter().map(|file| file.bytes).sum();
    let mut by_commit: BTreeMap<i64, Unfinished> = BTreeMap::new();
    for (place, file) in files.iter().enumerate() {
        context.objects.read(file, None, |batch| {
            match file.kind {
                FileKind::Records => {
                    for (commit, records) in records_by_commit(batch, context.config)? {
                        let read = by_commit.entry(commit).or_default();
                        read.for_findings.add_records(&records);
                        read.parts.extend(summarize(&[records], &context.config.prices));
                    }
                }
                _ => {
                    for row in Cells::rows(batch) {
                        let (id, session) = sessions::decode(row)?;
                        by_commit.entry(row.integer("commit_id")?).or_default().parts.push((id, Arc::new(session)));
                    }
                }
            }
            Ok(())
        })?;
        let first_unread = files.get(place + 1).map_or(i64::MAX, |next| next.first_commit);
        while let Some(whole) = by_commit.first_entry().filter(|commit| *commit.key() < first_unread) {
            let (commit, read) = whole.remove_entry();
            rebuilder.add_commit(commit, read, context.objects)?;
        }
        done += file.bytes;
        (context.on_progress)(done, due);
    }
    rebuilder.finish(context.objects)
}

/// By hash, of the sessions that are in several commits. Only those need to stay in memory, and only until then.
fn last_commits(summaries: &[FileEntry], context: &MigrationContext<'_>) -> Result<HashMap<u64, i64>> {
    let mut rows = Vec::new();
    for file in summaries {
        context.objects.read(file, Some(&[sessions::HASH_COLUMN, "commit_id"]), |batch| {
            let [hashes, commits] = [sessions::HASH_COLUMN, "commit_id"].map(|name| column::<Int64Array>(batch, name));
            rows.extend(hashes?.values().iter().zip(commits?.values()).map(|(hash, commit)| (*hash as u64, *commit)));
            Ok(())
        })?;
    }
    rows.sort_unstable();
    Ok(rows.chunk_by(|a, b| a.0 == b.0).filter_map(|same| same[1..].last().copied()).collect())
}

struct Rebuilder {
    last_commits: HashMap<u64, i64>,
    open_sessions: HashMap<Label, Arc<Session>>,
    summaries: NextFile<(Label, Arc<Session>)>,
    failures: NextFile<FailurePane>,
    cohorts: NextFile<CohortPane>,
}

impl Rebuilder {
    fn new(last_commits: HashMap<u64, i64>) -> Self {
        Self {
            last_commits,
            open_sessions: HashMap::default(),
            summaries: NextFile::new(FileKind::SessionSummaries, sessions::encode),
            failures: NextFile::new(FileKind::FailurePanes, encode_packed),
            cohorts: NextFile::new(FileKind::CohortPanes, encode_packed),
        }
    }

    fn add_commit(&mut self, commit: i64, read: Unfinished, objects: &Objects) -> Result<()> {
        let Unfinished { mut parts, mut for_findings } = read;
        parts.sort_by_key(|(_, part)| part.state.first_arrival);
        let mut changed: HashMap<Label, Arc<Session>> = HashMap::default();
        for (id, part) in parts {
            let session = changed.entry(id).or_insert_with_key(|id| {
                self.open_sessions.remove(id).inspect(|old| for_findings.take_back(id, old)).unwrap_or_default()
            });
            Arc::make_mut(session).merge(&part);
        }
        let mut changed = Vec::from_iter(changed);
        for (id, session) in &mut changed {
            Arc::make_mut(session).state.trail.settle();
            if self.last_commits.get(&session_hash(id)).is_some_and(|last| *last > commit) {
                self.open_sessions.insert(id.clone(), Arc::clone(session));
            }
        }
        for_findings.add_sessions(&changed);
        let (failures, cohorts) = for_findings.into_panes();
        self.failures.add(commit, &failures, objects)?;
        self.cohorts.add(commit, &cohorts, objects)?;
        self.summaries.add(commit, &changed, objects)
    }

    fn finish(self, objects: &Objects) -> Result<Vec<FileEntry>> {
        Ok([self.summaries.finish(objects)?, self.failures.finish(objects)?, self.cohorts.finish(objects)?].concat())
    }
}

/// Stored rows as the records that they were, as far as summaries and findings need them, in the order of their reading.
fn records_by_commit(batch: &RecordBatch, config: &Config) -> Result<BTreeMap<i64, Batch>> {
    let integers = |name| values::<Int64Type>(batch, name);
    let labels = LabelField::ALL.iter().map(|field| texts(batch, field.name())).collect::<Result<Vec<_>>>()?;
    let contents = TextField::ALL.iter().map(|field| texts(batch, field.name())).collect::<Result<Vec<_>>>()?;
    let step_id = integers("step_id")?;
    let arrival = integers("arrival")?;
    let commit = integers("commit_id")?;
    let input = integers("input_tokens")?;
    let output = integers("output_tokens")?;
    let reported_nanos = integers("reported_nanos")?;
    let cache_read = integers("cache_read_tokens")?;
    let cache_write = integers("cache_write_tokens")?;
    let duration_ms = values::<Float64Type>(batch, "duration_ms")?;
    let eval_score = values::<Float64Type>(batch, "eval_score")?;
    let ts_source = texts(batch, "ts_source")?;
    let class = texts(batch, "failure_class")?;
    let errored = flags(batch, "errored")?;
    let ts = values::<TimestampMicrosecondType>(batch, "ts")?;

    let mut by_commit = BTreeMap::<i64, Batch>::new();
    let mut rows = Vec::from_iter(0..batch.num_rows());
    rows.sort_unstable_by_key(|row| arrival(*row));
    for row in rows {
        let label = |field: LabelField| labels[field as usize](row);
        let content = |field: TextField| contents[field as usize](row);
        let text = Texts {
            session_id: label(LabelField::SessionId).unwrap_or_default(),
            agent: label(LabelField::Agent).unwrap_or(DEFAULT_LABEL),
            capability: label(LabelField::Capability).unwrap_or(DEFAULT_LABEL),
            extra: content(TextField::Extra).map(Into::into),
            error_line: content(TextField::ErrorLine).map(Into::into),
            error_signature: label(LabelField::ErrorSignature).map(Into::into),
            boundary_rule: label(LabelField::BoundaryRule).map(Into::into),
            ..Texts::read::<StoreError>(|_, field| Ok(label(field)), |_, field| content(field).map(Into::into))?
        };
        let count = |tokens: Option<i64>| tokens.map(|tokens| tokens as u32);
        let tokens = Tokens {
            input: count(input(row)),
            cache_read: count(cache_read(row)),
            cache_write: count(cache_write(row)),
            output: count(output(row)),
        };
        let facts = Facts {
            step_id: step_id(row),
            // Format 7 has no kinds. With no tool, only the span of a model call has a duration. `steps.sql` reads it the same way.
            kind: match text.tool {
                Some(_) => StepKind::Tool,
                None if tokens.is_some() || duration_ms(row).is_some() => StepKind::Model,
                None => StepKind::Agent,
            },
            ts: Time(ts(row).unwrap_or_default()),
            ts_source: ts_source(row).and_then(TimeSource::from_name).unwrap_or_default(),
            duration_ms: duration_ms(row),
            eval_score: eval_score(row),
            tokens,
            reported_nanos: reported_nanos(row),
            errored: errored(row),
            transient: is_transient(None, text.error_line.as_deref(), &config.harness.reflector.transient_pattern.0),
            failure_class: class(row).and_then(FailureClass::from_name).unwrap_or_default(),
            arrival: Arrival(arrival(row).unwrap_or_default()),
            ..Facts::default()
        };
        by_commit.entry(commit(row).unwrap_or_default()).or_default().push(&Record { text, facts, model_step: None });
    }
    Ok(by_commit)
}
