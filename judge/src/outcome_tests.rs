//! Outcomes of sessions, from their records. The tests of rollouts make their sessions with the same helpers.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rrsi_config::Config;
use rrsi_formats::batches::{self, Rules};
use rrsi_formats::classify::Classifier;
use rrsi_model::batch::Batch;
use rrsi_model::intake::{Chunk, Framing};
use rrsi_model::record::DEFAULT_LABEL;
use rrsi_model::session::*;
use rrsi_model::time::Time;
use serde_json::{Value, json};

/// As if they had come in one chunk at this time.
pub fn batch_of(records: &[Value], arrived: Time, config: &Config) -> Batch {
    let lines = String::from_iter(records.iter().map(|record| format!("{record}\n")));
    let chunk = Chunk::new(0, "test".into(), lines.into(), Framing::Lines { first: 1, count: records.len() }, None);
    let rules =
        Rules { classifier: &Classifier::new(config, &[]), settings: &config.harness, expired_before: Time::MIN };
    let batch = batches::decode(&Chunk { arrived, ..chunk }, rules).0;
    assert_eq!(batch.rejections, []);
    batch
}

pub fn tool(input: &str, output: &str) -> Value {
    json!({"tool_call": {"name": "query", "input": input, "output": output}})
}

pub fn model(ending: &str) -> Value {
    json!({"model": "mid", "model_call": {if ["stop", "length"].contains(&ending) { "finish_reason" } else { "error" }: ending}})
}

pub fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

/// Steps are numbered in order, unless they have a number.
pub fn numbered(id: &str, steps: &[Value]) -> Vec<Value> {
    (0..).zip(steps).map(|(number, step)| with(json!({"session_id": id, "step_id": number}), step.clone())).collect()
}

/// Read in parts of this many records, and stored between them.
fn session_of(records: &[Value], part_size: usize) -> Session {
    let (config, mut session) = (Config::default(), Session::default());
    for part in records.chunks(part_size) {
        session.merge(&summarize(&[batch_of(part, Time(0), &config)], &config.prices)[0].1);
        session.state.trail.settle();
    }
    session
}

/// Whether it succeeded, is failure-free, and looped.
fn outcome(steps: &[Value]) -> [bool; 3] {
    let session = session_of(&numbered("s", steps), usize::MAX);
    let (attempts, standards) =
        (session.state.trail.attempts(None), Standards { low_score: 0.6, routine_blanks: &Default::default() });
    let outcome = session.outcome(&attempts);
    [outcome.succeeded(standards), outcome.is_failure_free(standards), outcome.looped]
}

const CLEAN: [bool; 3] = [true, true, false];
const GOT_PAST_IT: [bool; 3] = [true, false, false];
const DIED: [bool; 3] = [false, false, false];

#[test]
fn a_failure_is_recovered_only_by_a_later_attempt_at_the_same_call() {
    let (failed, worked) = (tool("a", "Error: busy"), tool("a", "[1]"));
    assert_eq!(outcome(&[failed.clone(), failed.clone(), model("stop"), tool("b", "[2]"), worked.clone()]), CLEAN);
    assert_eq!(outcome(&[failed.clone(), tool("b", "[2]")]), GOT_PAST_IT);
    assert_eq!(outcome(&[worked.clone(), failed.clone()]), DIED);
    assert_eq!(outcome(&[worked, with(failed, json!({"step_id": 0}))]), CLEAN, "the attempts of a step have no order");
    assert_eq!(outcome(&[model("429"), with(model("stop"), json!({"model": "fallback"}))]), CLEAN);
    assert_eq!(outcome(&[model("stop"), tool("a", "[1]"), model("429"), json!({"final_output": "Sorry."})]), DIED);
}

#[test]
fn a_cut_answer_is_recovered_only_if_it_is_asked_for_again_at_once() {
    assert_eq!(outcome(&[model("length")]), DIED);
    assert_eq!(outcome(&[model("length"), model("stop")]), CLEAN);
    assert_eq!(outcome(&[model("length"), tool("a", "[1]"), model("stop")]), GOT_PAST_IT);
}

#[test]
fn a_loop_is_five_rounds_of_a_short_cycle_with_the_same_results() {
    let rounds = |cycle: &[Value], times| Vec::from_iter(std::iter::repeat_n(cycle, times).flatten().cloned());
    let cycle = [tool("a", "1"), model("stop"), tool("b", "2"), tool("c", "3")];
    assert_eq!(outcome(&rounds(&cycle, 4)), CLEAN);
    assert_eq!(outcome(&rounds(&cycle, 5)), [false, false, true]);
    assert_eq!(outcome(&[rounds(&cycle[..1], 5), vec![tool("d", "done")]].concat()), [true, false, true]);
    assert_eq!(outcome(&Vec::from_iter((0..20).map(|done| tool("status", &format!("{done}%"))))), CLEAN);
    assert_eq!(outcome(&rounds(&[model("stop")], 20)), CLEAN);
    assert_eq!(
        outcome(&rounds(&[json!({"tool_call": {"name": "send", "output": "ok"}})], 20)),
        CLEAN,
        "no input is logged"
    );
}

#[test]
fn success_goes_by_the_score_then_the_signals_then_the_end() {
    let signal = |name: &str| json!({"step_id": null, "signal": name});
    assert!(outcome(&[model("429"), signal("thumbs_up")])[0]);
    assert!(!outcome(&[model("stop"), signal("thumbs_up"), signal("undo")])[0]);
    assert!(outcome(&[model("stop"), signal("used")])[0]);
    assert!(!outcome(&[with(model("stop"), json!({"eval_score": 0.5})), signal("thumbs_up")])[0]);
}

#[test]
fn blank_output_is_a_failure_unless_it_is_a_shells_or_routine() {
    assert_eq!(outcome(&[tool("a", "")]), DIED);
    assert_eq!(outcome(&[tool(r#"{"command": "mkdir x"}"#, "")]), CLEAN);
    for name in ["Bash", "run_shell_command", "executeCode", "python_repl"] {
        assert_eq!(outcome(&[json!({"tool_call": {"name": name, "output": ""}})]), CLEAN, "{name}");
    }
    let session = session_of(&numbered("s", &[tool("a", "")]), 1);
    let routine_blanks = &RoutineBlanks([(DEFAULT_LABEL.into(), ["query".into()].into())].into());
    let (attempts, standards) = (session.state.trail.attempts(None), Standards { low_score: 0.6, routine_blanks });
    assert!(session.outcome(&attempts).is_failure_free(standards) && session.outcome(&attempts).succeeded(standards));
}

#[test]
fn a_record_with_both_calls_is_two_steps_and_is_paid_once() {
    let both = with(with(tool("a", "[1]"), model("length")), json!({"input_tokens": 7, "cost_usd": 1}));
    let session = session_of(&numbered("s", &[both]), 1);
    assert_eq!(
        (session.state.steps, session.state.input_tokens, session.state.cost_nanos),
        (2, 7, Some(1_000_000_000))
    );
    assert_eq!(session.state.trail.attempts(None).unrecovered, 1);
}

#[test]
fn the_outcome_is_the_same_however_the_records_are_cut_and_shuffled() {
    let random = &mut StdRng::seed_from_u64(1);
    let kinds = [
        tool("a", "1"),
        tool("a", "1"),
        tool("a", "1"),
        tool("a", "1"),
        tool("a", "Error: no"),
        tool("b", ""),
        model("stop"),
        model("length"),
        model("429"),
    ];
    let mut loops = 0;
    for length in [3, 10, 40, 120, 600].repeat(4) {
        let mut records =
            numbered("s", &Vec::from_iter((0..length).map(|_| kinds[random.random_range(0..kinds.len())].clone())));
        let expected = session_of(&records, usize::MAX).state.trail.attempts(None);
        loops += usize::from(expected.longest_loop.is_some());
        // A long session is exact as long as no call is later than the trail is long.
        records.chunks_mut(100).for_each(|some| some.shuffle(random));
        assert_eq!(session_of(&records, 7).state.trail.attempts(None), expected, "{length} steps");
    }
    assert!(loops > 0);
}

#[test]
fn only_a_trail_with_no_failure_and_no_repeat_is_uneventful() {
    let is_uneventful = |steps: &[Value]| session_of(&numbered("s", steps), 2).state.trail.is_uneventful();
    let cycle = ["a", "b", "c", "d"].map(|input| [tool(input, "1"), model("stop")]).concat();
    assert!(is_uneventful(&cycle));
    assert!(!is_uneventful(&[&cycle[..], &cycle[..1]].concat()));
    assert!(!is_uneventful(&[model("429"), model("stop")]));
}

#[test]
fn any_number_of_tools_with_any_names_keep_their_calls_apart() {
    let blank = |name: &str| json!({"tool_call": {"name": name, "input": "q", "output": ""}});
    let odd = session_of(&numbered("s", &["a\nb", "b", "a\nb"].map(blank)), 1).state.trail.attempts(Some("b"));
    assert_eq!((odd.blank_tools.as_str(), odd.target.blanks), ("b\na\n", 1));
    let long = "é".repeat(100);
    assert_eq!(session_of(&numbered("s", &[blank(&long)]), 1).state.trail.attempts(Some(&long)).target.blanks, 1);
    let many = Vec::from_iter((0..300).map(|number| blank(&format!("t{number}"))));
    assert_eq!(session_of(&numbered("s", &many), 7).state.trail.attempts(None).target.blanks, 300);
}
