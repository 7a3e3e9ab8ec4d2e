use rrsi_config::LessonSettings;
use rrsi_model::time::Time;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::episode::Episode;

fn correction(number: usize, failed: &str, corrected: &str) -> Correction {
    let input = |command: &str| json!({"command": command, "description": format!("try {command} again")}).to_string();
    Correction {
        session_id: format!("s{number}"),
        agent: "a".into(),
        tenant: Some("t".into()),
        task: None,
        tool: "shell".into(),
        error_signature: Some("lock is held".into()),
        failed_input: input(failed),
        corrected_input: input(corrected),
        prior_tool: None,
        prior_input: None,
    }
}

fn drafted(pairs: &[(&str, &str)]) -> Option<Lesson> {
    let corrections = Vec::from_iter(pairs.iter().enumerate().map(|(number, pair)| correction(number, pair.0, pair.1)));
    draft(&Vec::from_iter(&corrections), 3)
}

#[test]
fn three_sessions_that_did_the_same_make_a_draft() {
    let waited =
        [("db up alpha", "db up --wait alpha"), ("db up b", "db up --wait b"), ("db up cc", "db up --wait cc")];
    let lesson = drafted(&[&waited[..], &[("db up d", "db up e")]].concat()).unwrap();
    assert_eq!(
        (lesson.kind, lesson.action.as_str()),
        (LessonKind::Rule, "Use `db up --wait b` in place of `db up b`.")
    );
    assert_eq!(
        (&lesson.sources, lesson.scope.tenant.as_deref()),
        (&["s0", "s1", "s2"].map(String::from).into(), Some("t"))
    );
    assert_eq!(lesson.check(), Ok(()));
    assert_eq!(drafted(&[("db up", "unlock && db up"); 3]).unwrap().kind, LessonKind::WorkflowStep);
    assert_eq!(drafted(&waited[..2]), None);
    assert_eq!(drafted(&[("db up a", "db up x"), ("db up b", "db up y"), ("db up c", "db up z")]), None);
}

#[test]
fn a_call_that_came_first_outweighs_a_change_that_only_some_made() {
    let prepared = |tool: &str, command: &str| {
        let one = |number| {
            let corrected = if number < 3 { "db up --verbose" } else { "db up" };
            let prior_input = Some(json!({"command": command}).to_string());
            Correction { prior_tool: Some(tool.into()), prior_input, ..correction(number, "db up", corrected) }
        };
        let corrections = Vec::from_iter((0..6).map(one));
        draft(&Vec::from_iter(&corrections), 3).map(|lesson| (lesson.kind, lesson.action)).unwrap()
    };
    let step = |action: &str| (LessonKind::WorkflowStep, action.to_owned());
    assert_eq!(prepared("shell", "db unlock"), step("Call shell first, with something like `db unlock`."));
    assert_eq!(prepared("sign_in", ""), step("Call sign_in first."));
    assert_eq!(prepared("edit", &"code ".repeat(99)).0, LessonKind::Rule);
}

#[test]
fn a_lesson_needs_its_three_texts_and_hides_nothing() {
    let lesson = drafted(&[("db up", "db up --wait"); 3]).unwrap();
    for (action, problem) in [(" - ", "needs `do`"), ("go\u{e0041}", "U+E0041"), (&"x".repeat(2001), "limit")] {
        assert!(Lesson { action: action.into(), ..lesson.clone() }.check().unwrap_err().contains(problem));
    }
}

/// `rates` has the chances of success and of an error, without the lesson and with it.
fn run(state: &mut LessonState, sessions: u64, rates: [(f64, f64); 2]) {
    for number in 0..sessions {
        if !state.is_served() {
            break;
        }
        let id = format!("{} {number} {rates:?}", state.id);
        let happens =
            |what: &str, chance: f64| (xxh3_64(format!("{what} {id}").as_bytes()) as f64) < chance * u64::MAX as f64;
        let is_served = state.is_for(Some(&id));
        let (success, error) = rates[usize::from(is_served)];
        let episode = Episode {
            failed_calls: happens("error", error).into(),
            used_lessons: vec![state.id.clone()],
            ..Episode::default()
        };
        state.observe(&episode, happens("success", success).into(), !is_served, Time(1));
        state.weigh(&LessonSettings::default());
    }
}

fn on_trial(number: u32) -> LessonState {
    let mut state =
        LessonState::waiting(format!("l{number}"), drafted(&[("a b", "a b c"); 3]).unwrap(), "test", Time(0));
    state.begin_trial(&LessonSettings::default(), Time(0));
    state
}

fn endings(rates: [(f64, f64); 2]) -> [usize; 2] {
    let ended = Vec::from_iter((0..100).map(on_trial).map(|mut state| {
        run(&mut state, 6000, rates);
        state.status
    }));
    [LessonStatus::Active, LessonStatus::Withdrawn]
        .map(|status| ended.iter().filter(|ending| **ending == status).count())
}

#[test]
fn a_lesson_stays_only_if_it_helps() {
    let (useless, useful) = (endings([(0.7, 0.3); 2]), endings([(0.7, 0.3), (0.85, 0.3)]));
    assert!(useless[0] <= 2 && useless[1] >= 90 && useful[0] >= 95, "{useless:?} {useful:?}");
    let (fewer_errors, gives_up) = (endings([(0.7, 0.5), (0.7, 0.1)]), endings([(0.7, 0.5), (0.5, 0.1)]));
    assert!(fewer_errors[0] >= 80 && gives_up[1] >= 90, "{fewer_errors:?} {gives_up:?}");
}

#[test]
fn a_proven_lesson_that_stops_helping_loses_its_confidence() {
    let mut state = on_trial(0);
    run(&mut state, 1000, [(0.6, 0.5), (0.9, 0.1)]);
    let figures = state.figures().unwrap();
    assert!(
        state.status == LessonStatus::Active && figures.quality > 0.8 && figures.errors_change < -0.2,
        "{figures:?}"
    );
    run(&mut state, 1000, [(0.6, 0.5), (0.3, 0.7)]);
    assert_eq!(state.status, LessonStatus::Withdrawn);
}
