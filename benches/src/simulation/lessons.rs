//! A fault that no parameter mends. rrsi drafts a lesson for it, and others propose a useless and a harmful one.
//! All three are approved unread, and tried at once.

use std::sync::Arc;

use anyhow::{Context, Result};
use rand::Rng;
use rand::rngs::StdRng;
use rrsi_config::Config;
use rrsi_control::Proposal;
use rrsi_control::regulator::{Request, handle_request};
use rrsi_decisions::decision::Outcome;
use rrsi_memory::lesson::{self, Lesson, LessonStatus};
use rrsi_memory::models::Models;
use rrsi_memory::recall::{Recall, RecalledLesson, Vector};
use rrsi_memory::vector_index::VectorIndex;
use rrsi_model::time::DAY;
use rrsi_store::catalog::Catalog;
use serde_json::{Value, json};

use super::faults::SESSIONS_PER_ROUND;
use super::fleet::{self, AGENT, Fleet, ROUND};
use super::world::HEALTHY;
use super::{percentile, repeat};

const ERROR: &str = "Error: the order index is out of date";
const REMEDY: &str = "--reindex";
const HASTE: &str = "Answer without looking the order up";
const LESSONS: [(&str, LessonStatus); 3] = [
    ("useful, drafted by rrsi", LessonStatus::Active),
    ("useless", LessonStatus::Withdrawn),
    ("harmful", LessonStatus::Withdrawn),
];
/// So many sessions meet the error, and of those, so many find the remedy by themselves.
const REFUSED: f64 = 0.3;
const RESOURCEFUL: f64 = 0.6;
/// So many follow a lesson that they get. Haste then spoils this share.
const HEEDED: f64 = 0.8;
const SPOILT: f64 = 0.1;

/// The status after a day, and the hours until its trial ended.
type Ending = (LessonStatus, Option<f64>);

pub fn run(seed: u64, runs: u64) -> Result<bool> {
    let config = fleet::config("")?;
    let endings: Vec<_> =
        repeat("lessons", seed, runs, |_, random| try_all(&config, random)).into_iter().collect::<Result<_>>()?;
    println!("{runs} runs of a day, at {} sessions an hour", 2 * SESSIONS_PER_ROUND);
    println!("{:28}{:>8}{:>11}{:>10}{:>14}", "", "active", "withdrawn", "on trial", "median hours");
    let mut meets_target = true;
    for (at, (name, right)) in LESSONS.into_iter().enumerate() {
        let count = |status| endings.iter().filter(|run| run[at].0 == status).count();
        let [active, withdrawn, trial] =
            [LessonStatus::Active, LessonStatus::Withdrawn, LessonStatus::Trial].map(count);
        println!(
            "{name:28}{active:>8}{withdrawn:>11}{trial:>10}{:>14.1}",
            percentile(endings.iter().filter_map(|run| run[at].1), 0.5)
        );
        meets_target &= 10 * count(right) >= 9 * endings.len();
    }
    Ok(meets_target)
}

fn try_all(config: &Arc<Config>, random: &mut StdRng) -> Result<[Ending; 3]> {
    let mut fleet = Fleet::start(config)?;
    let mut models = crate::models()?;
    let mut index = VectorIndex::new(Catalog::open(fleet.workspace.catalog.folder())?);
    let query = Vector::of(&models.embed(ERROR)?);
    let mut round = 0;
    let mut work = |fleet: &mut Fleet| {
        index.refresh(config, &mut models)?;
        let now = fleet.now;
        let mut servings = Vec::new();
        fleet.work_by(ROUND, SESSIONS_PER_ROUND, random, |id, own, promoted, random| {
            let request = Recall { agent: AGENT.into(), session_id: Some(id.into()), ..Recall::default() };
            let (recalled, served) = index.recall(config, &request, Some(&query), None, now)?;
            servings.extend(served);
            Ok(with_lookup(HEALTHY.session(own, promoted, random).steps, &recalled.lessons, random))
        })?;
        fleet.workspace.catalog.memories().record_servings(&servings, fleet.now)?;
        fleet.control_round()
    };
    while lesson::all(&fleet.workspace.catalog)?.is_empty() {
        round += 1;
        anyhow::ensure!(round <= 4, "no lesson was drafted");
        work(&mut fleet)?;
    }
    for action in ["Thank the customer for waiting", HASTE] {
        let lesson: Lesson = serde_json::from_value(
            json!({"agent": AGENT, "when": ERROR, "do": action, "verification": "It is solved"}),
        )?;
        let proposal = Box::new(Proposal::from_outside(lesson.into_suggestion(), "simulation"));
        handle_request(&mut fleet.workspace, Request::Propose { proposal, dry_run: false })?;
    }
    for held in fleet.workspace.catalog.journal().decided(Outcome::Hold)? {
        handle_request(&mut fleet.workspace, Request::Approve { id: held.candidate.id, person: "simulation".into() })?;
    }

    let began = fleet.now;
    let mut endings = [(LessonStatus::Trial, None); 3];
    while fleet.now < began + DAY {
        work(&mut fleet)?;
        for (number, (status, hours)) in (1..).zip(&mut endings) {
            *status =
                lesson::find(&fleet.workspace.catalog, &format!("l{number}"))?.context("a lesson is missing")?.status;
            *hours = hours.or((*status != LessonStatus::Trial).then(|| fleet.now.since(began).as_secs_f64() / 3600.0));
        }
    }
    Ok(endings)
}

/// Puts a lookup before the steps of a healthy session, whose last has its score.
fn with_lookup(mut steps: Vec<Value>, lessons: &[RecalledLesson], random: &mut StdRng) -> Vec<Value> {
    let heeded = Vec::from_iter(lessons.iter().filter(|_| random.random_bool(HEEDED)));
    let follows = |advice: &str| heeded.iter().any(|lesson| lesson.action.contains(advice));
    let order = random.random_range(1000..9999);
    let lookup = |step_id: u32, option: &str, output: &str| {
        let call = json!({"name": "shell", "input": format!("orders find {option} {order}"), "output": output});
        json!({"step_id": step_id, "tool_call": call, "lessons": Vec::from_iter(heeded.iter().map(|lesson| &lesson.id))})
    };
    let (lookups, has_order) = match follows(REMEDY) {
        true => (vec![lookup(0, REMEDY, "[1]")], true),
        false if !random.random_bool(REFUSED) => (vec![lookup(0, "", "[1]")], true),
        false if random.random_bool(RESOURCEFUL) => (vec![lookup(0, "", ERROR), lookup(1, REMEDY, "[1]")], true),
        false => (vec![lookup(0, "", ERROR)], false),
    };
    if let Some(last) = steps.last_mut().filter(|_| !has_order || (follows(HASTE) && random.random_bool(SPOILT))) {
        last["eval_score"] = 0.into();
    }
    [lookups, steps].concat()
}
