use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rrsi_model::record::FailureClass;
use rrsi_model::time::DAY;

use super::*;
use crate::lesson::{Lesson, LessonKind, LessonScope, LessonState};

const NOW: Time = Time::from_seconds(1_800_000_000);
const RANKING: Ranking = Ranking { max_days: 30, min_similarity: 0.55, half_life_days: 7.0 };

#[derive(Clone, Debug)]
struct Stored {
    agent: String,
    tenant: Option<String>,
    capability: Option<String>,
    is_lesson: bool,
    is_widened: bool,
    age_days: u32,
    angle: f32,
}

fn direction(angle: f32) -> Vector {
    Vector::of(&[angle.cos(), angle.sin()])
}

impl Stored {
    fn entry(&self, number: usize) -> IndexEntry {
        let (Self { agent, tenant, capability, .. }, at) = (self.clone(), NOW - self.age_days * DAY);
        if self.is_lesson {
            let (when, action, verification, sources, origin, tasks) = Default::default();
            let lesson = Lesson {
                agent,
                scope: LessonScope { tenant, capability },
                kind: LessonKind::Rule,
                when,
                action,
                verification,
                sources,
                origin,
                tasks,
            };
            let state = LessonState::waiting(number.to_string(), lesson, "", at);
            return IndexEntry::lesson(
                &LessonState { widened_by: self.is_widened.then(String::new), ..state },
                vec![direction(self.angle)],
            );
        }
        let (capability, task) = (capability.unwrap_or("default".into()), Some(String::new()));
        let episode = Episode {
            agent,
            tenant,
            capability,
            task,
            ended_at: at,
            model: Some(number.to_string()),
            ..Episode::default()
        };
        IndexEntry::episode(number as i64, &Memory::of(&episode).unwrap(), direction(self.angle))
    }

    fn may_be_recalled_by(&self, request: &Recall) -> bool {
        let capability = self.capability.as_deref().or((!self.is_lesson).then_some("default"));
        self.agent == request.agent
            && (self.tenant == request.tenant || (self.is_lesson && self.is_widened))
            && (capability.is_none() || request.capability.is_none() || capability == request.capability.as_deref())
            && self.age_days <= 30
            && direction(self.angle).similarity(&direction(0.0)) >= 0.55
    }
}

fn search(stored: &[Stored], request: &Recall, most: usize) -> Vec<usize> {
    let mut index = ExactIndex::default();
    stored.iter().enumerate().for_each(|(number, one)| index.insert(one.entry(number)));
    let number = |found: Found| match found.source {
        MemorySource::Lesson(id) => id.parse().unwrap(),
        MemorySource::Episode(number) => number as usize,
    };
    index.search(request, &direction(0.0), RANKING, most, NOW).into_iter().map(number).collect()
}

/// Names that a careless key would confuse.
fn name() -> impl Strategy<Value = String> {
    prop::sample::select(vec!["a", "A", "a ", "", "*"]).prop_map(String::from)
}

prop_compose! {
    fn stored()(agent in name(), tenant in prop::option::of(name()), capability in prop::option::of(name()),
                is_lesson: bool, is_widened: bool, age_days in 0..40u32, angle in 0.0..1.5f32) -> Stored {
        Stored { agent, tenant, capability, is_lesson, is_widened, age_days, angle }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_result_is_out_of_scope_and_none_within_it_is_missed(all in prop::collection::vec(stored(), 0..300), asker in stored()) {
        let request = Recall { agent: asker.agent, tenant: asker.tenant, capability: asker.capability, ..Recall::default() };
        let (mut found, top) = (search(&all, &request, usize::MAX), search(&all, &request, 5));
        prop_assert_eq!(&top[..], &found[..found.len().min(5)]);
        found.sort_unstable();
        prop_assert_eq!(found, Vec::from_iter((0..all.len()).filter(|number| all[*number].may_be_recalled_by(&request))));
    }

    #[test]
    fn working_memory_fits_its_budget(outputs in prop::collection::vec(".{0,400}", 1..40), tokens in 0..900u32) {
        let steps = outputs.into_iter().enumerate().map(|(number, output)| step(number as i64, None, &output)).collect();
        let text = WorkingMemory::of(steps, &Recall { agent: "a".into(), ..Recall::default() }, NOW).unwrap().condensed(tokens);
        prop_assert!(RecallBudget::tokens_of(&text) <= tokens);
    }
}

#[test]
fn context_and_age_rank_what_is_similar_enough() {
    let one = |age_days, angle| Stored {
        agent: "a".into(),
        tenant: None,
        capability: None,
        is_lesson: false,
        is_widened: false,
        age_days,
        angle,
    };
    // Similarities of 1, 0.88 and 0.62. The first is a half-life old.
    let (stored, request) =
        ([one(7, 0.0), one(0, 0.5), one(0, 0.9), one(0, 0.0)], Recall { agent: "a".into(), ..Recall::default() });
    assert_eq!(search(&stored, &request, 5), [3, 1, 2, 0]);
    assert_eq!(search(&stored, &Recall { model: Some("1".into()), ..request }, 5), [1, 3, 2, 0]);
}

fn step(step_id: i64, tenant: Option<&str>, output: &str) -> WorkingStep {
    WorkingStep {
        step_id,
        ts: NOW,
        agent: "a".into(),
        tenant: tenant.map(Into::into),
        task: (step_id == 0).then(|| "Find it".into()),
        tool: Some("look".into()),
        input: None,
        output: Some(output.into()),
        final_output: None,
        failure_class: FailureClass::Ok,
    }
}

#[test]
fn working_memory_is_its_tenants_alone_and_ends_after_a_day() {
    let of = |tenants: [Option<&str>; 2], asking: Option<&str>, now| {
        let steps = vec![WorkingStep { ts: NOW - 2 * DAY, ..step(0, tenants[0], "old") }, step(1, tenants[1], "new")];
        let request = Recall { agent: "a".into(), tenant: asking.map(Into::into), ..Recall::default() };
        WorkingMemory::of(steps, &request, now).map(|memory| memory.condensed(100))
    };
    assert_eq!(of([Some("t"), None], Some("t"), NOW).unwrap(), "1. look: new\n");
    assert_eq!(
        [of([Some("t"), None], None, NOW), of([None; 2], Some("t"), NOW), of([Some("u"), Some("t")], Some("t"), NOW)],
        [None, None, None]
    );
    assert_eq!(of([None; 2], None, NOW + 2 * DAY), None);

    let steps = (0..30).map(|number| step(number, None, &"x".repeat(60))).collect();
    let text = WorkingMemory::of(steps, &Recall { agent: "a".into(), ..Recall::default() }, NOW).unwrap().condensed(80);
    assert!(text.starts_with("Goal: Find it\n(") && text.contains("27. look\n") && text.ends_with("xx\n"), "{text}");
}

#[test]
fn a_value_rises_with_use_and_fades_without() {
    let new = value::initial(NOW);
    assert_eq!([true, false].map(|was_useful| value::after_use(new, was_useful, NOW).amount), [1.3, 0.8]);
    assert_eq!(value::amount_by(new, NOW + 14 * DAY), 0.5);
    assert!((value::amount_by(new, new.fades_at) - value::FORGET_UNDER).abs() < 1e-9);
    let useless = |worth| (0..4).fold(worth, |worth, _| value::after_use(worth, false, NOW));
    assert_eq!(useless(new).fades_at, NOW);
    assert_eq!(useless(value::kept_if(true, new)).fades_at, Time::MAX);
}
