use serde_json::json;

use super::*;
use crate::record::{Arrival, FailureClass};

const ALL_SETTLED: Settled = Settled { quiet_since: i64::MAX, begun_by: 0 };
const MAX_SESSIONS: usize = 20_000;

fn started(decision: Outcome, verification: &str) -> Rollout {
    let suggestion = json!({"agent": "shop", "target_module": "query", "verification": verification});
    let candidate = Candidate {
        finding: None,
        id: "s1".into(),
        source: "test".into(),
        suggestion: crate::suggestion::Suggestion::from_object(suggestion.as_object().unwrap().clone()),
        base_version: Some("old".into()),
        changes: Vec::new(),
        high_risk: false,
        effort: Default::default(),
        cost: Default::default(),
        stage: crate::suggestion::Stage::Proposal,
        approved_by: None,
    };
    let version = ConfigVersion { agent: "shop".into(), version: "new".into(), values: Default::default() };
    let mut rollout = Rollout::waiting(&candidate, &version, Time(0));
    rollout.start(decision, &RolloutSettings::default(), Snapshot { commit: 1, ..Snapshot::default() });
    rollout
}

/// Each session has one healthy step, which `shape` turns into its records. It is told the
/// session's number within its arm, and whether that is the trial arm.
fn gather(
    rollout: &Rollout,
    sessions: i64,
    settled: Settled,
    shape: impl for<'a> Fn(Observation<'a>, i64, bool) -> Vec<Observation<'a>>,
) -> Evidence {
    let (mut gathering, mut counts) = (Gathering::of_at_most(MAX_SESSIONS, rollout), [0, 0]);
    for number in 0..sessions {
        let id = format!("session-{number}");
        let is_trial = rollout.split().tries(&id);
        let step = Observation {
            session_id: &id,
            step_id: Some(1),
            agent: "shop",
            capability: "default",
            config_version: Some(if is_trial { "new" } else { "old" }),
            tool: Some("query"),
            input: Some("q"),
            ts: Time(number),
            is_timed: false,
            duration_ms: Some(100.0),
            errored: false,
            failure_class: FailureClass::Ok,
            eval_score: Some(0.9),
            cost_usd: Some(0.01),
            has_tokens: true,
            arrival: Arrival(number),
            commit: rollout.stretch.after_commit + 1,
        };
        counts[usize::from(is_trial)] += 1;
        shape(step, counts[usize::from(is_trial)], is_trial).iter().for_each(|record| gathering.add(record));
    }
    gathering.finish(settled)
}

fn call(
    rollout: &mut Rollout,
    sessions: i64,
    shape: impl for<'a> Fn(Observation<'a>, i64, bool) -> Vec<Observation<'a>>,
) -> String {
    let evidence = gather(rollout, sessions, ALL_SETTLED, shape);
    format!("{:?}", rollout.weigh(&evidence, &RolloutSettings::default()))
}

#[track_caller]
fn assert_call(call: &str, kind: &str, part: &str) {
    assert!(call.starts_with(kind) && call.contains(part), "expected {kind} with {part:?}, got {call}");
}

fn timed_out(step: Observation<'_>) -> Observation<'_> {
    Observation { errored: true, failure_class: FailureClass::Timeout, ..step }
}

/// Every fourth call times out, unless it has the new config.
fn fixed(step: Observation<'_>, number: i64, is_trial: bool) -> Observation<'_> {
    if !is_trial && number % 4 == 0 { timed_out(step) } else { step }
}

#[test]
fn the_half_width_is_that_of_the_published_sequence() {
    for (sessions, errors) in [(200.0, 4.975992), (5000.0, 2.779094), (1e6, 3.429912)] {
        assert!((compare::errors_to_prove(sessions, 0.05) - errors).abs() < 1e-6);
    }
}

#[test]
fn a_split_has_its_share_keeps_its_sessions_when_it_widens_and_differs_by_rollout() {
    let (canary, even) = (started(Outcome::Canary, "cost"), started(Outcome::Approve, "cost"));
    let other = Rollout { suggestion_id: "s2".into(), ..even.clone() };
    let ids = || (0..20_000).map(|number| number.to_string());
    let tried: Vec<_> = ids().filter(|id| canary.split().tries(id)).collect();
    assert!((900..1100).contains(&tried.len()) && tried.iter().all(|id| even.split().tries(id)));
    assert!((400..600).contains(&tried.iter().filter(|id| other.split().tries(id)).count()));
    assert_eq!((1e6 * even.split().place_of("pinned")).round(), 546_256.0, "a session's arm must survive an upgrade");
}

#[test]
fn a_fix_is_promoted_after_about_the_sessions_that_it_said_it_needs() {
    let mut rollout = started(Outcome::Approve, "timeout_rate");
    let mut after = |sessions| {
        (call(&mut rollout, sessions, |step, n, trial| vec![fixed(step, n, trial)]), rollout.sessions_needed)
    };
    assert_eq!(after(150).1, Some(50));
    let (early, needed) = after(230);
    assert_call(&early, "Hold", "not proven");
    assert_call(&after(230 + needed.unwrap() as i64 + 20).0, "Promote", "timeout_rate");
}

#[test]
fn a_longer_limit_does_not_prove_itself_on_calls_that_succeeded() {
    let mut rollout = started(Outcome::Approve, "timeout_rate");
    let merely_late =
        call(&mut rollout, 20_000, |step, n, trial| vec![Observation { errored: false, ..fixed(step, n, trial) }]);
    assert_call(&merely_late, "Hold", "not proven better");
    assert_eq!(rollout.sessions_needed, None);
}

#[test]
fn a_change_that_leaves_its_failures_as_they_are_is_futile_once_that_is_proven() {
    let unchanged = |sessions| {
        call(&mut started(Outcome::Approve, "timeout_rate"), sessions, |step, n, _| vec![fixed(step, n, false)])
    };
    assert_call(&unchanged(2000), "Hold", "not proven better");
    assert_call(&unchanged(10_000), "Futile", "timeout_rate 25.0% → 25.0%");
}

#[test]
fn a_retry_that_succeeds_mends_its_call_but_a_parallel_call_does_not() {
    let with_second_attempt = |input| {
        call(&mut started(Outcome::Approve, "timeout_rate"), 2000, move |step, n, trial| match (n % 4, trial) {
            (0, true) => {
                vec![timed_out(step), Observation { input, duration_ms: Some(0.0), cost_usd: Some(0.0), ..step }]
            }
            (0, false) => vec![timed_out(step)],
            _ => vec![step],
        })
    };
    assert_call(&with_second_attempt(Some("q")), "Promote", "timeout_rate 25.0% → 0.0%");
    assert_call(&with_second_attempt(Some("another")), "Hold", "failure_free");
}

#[test]
fn harm_to_one_capability_is_rolled_back_though_the_whole_gains() {
    let harm = call(&mut started(Outcome::Approve, "score"), 4000, |step, n, trial| {
        let (capability, score) = if n % 20 == 0 {
            ("refunds", if trial { 0.3 } else { 0.8 })
        } else {
            ("search", if trial { 0.9 } else { 0.8 })
        };
        vec![Observation { capability, eval_score: Some(score), ..step }]
    });
    assert_call(&harm, "RollBack", "for refunds: score 0.800 → 0.300");
}

#[test]
fn cost_may_grow_only_as_far_as_a_gain_pays_for_it() {
    let dearer = |sessions, passing_of_ten: i64| {
        call(&mut started(Outcome::Approve, "score"), sessions, move |step, n, trial| {
            let (passes, cost) = if trial { (n % 10 < passing_of_ten, 0.016) } else { (n % 10 < 6, 0.01) };
            vec![Observation { eval_score: Some(passes.into()), cost_usd: Some(cost), ..step }]
        })
    };
    assert_call(&dearer(240, 8), "Hold", "not proven better");
    assert_call(&dearer(4000, 8), "Promote", "score");
    assert_call(&dearer(4000, 6), "RollBack", "cost");
}

#[test]
fn time_counts_model_steps_by_their_timestamps() {
    let slower = call(&mut started(Outcome::Approve, "cost"), 2000, |step, _, trial| {
        let answered = Time(step.ts.0 + if trial { 9_000_000 } else { 2_000_000 });
        vec![
            Observation { is_timed: true, ..step },
            Observation { step_id: Some(2), tool: None, duration_ms: None, is_timed: true, ts: answered, ..step },
        ]
    });
    assert_call(&slower, "RollBack", "latency 2100 ms → 9100 ms");
}

#[test]
fn a_canary_widens_with_enough_sessions_unless_it_looks_worse() {
    let canary = |sessions, passing_of_50: i64| {
        call(&mut started(Outcome::Canary, "cost"), sessions, move |step, n, trial| {
            vec![Observation { eval_score: Some((n * 7 % 50 < if trial { passing_of_50 } else { 40 }).into()), ..step }]
        })
    };
    assert_call(&canary(3000, 40), "Hold", "too few");
    assert_call(&canary(5000, 40), "Widen", "");
    assert_call(&canary(5000, 38), "Hold", "looks worse");
    assert_call(&canary(5000, 25), "RollBack", "score");
}

#[test]
fn an_arm_that_loses_its_bad_sessions_their_scores_or_its_prices_is_not_promoted() {
    let losing = |lose: for<'a> fn(Observation<'a>) -> Option<Observation<'a>>| {
        call(&mut started(Outcome::Approve, "timeout_rate"), 4000, move |step, n, trial| {
            if trial && n % 4 == 0 { lose(step).into_iter().collect() } else { vec![fixed(step, n, trial)] }
        })
    };
    assert_call(&losing(|step| Some(step)), "Promote", "");
    assert_call(&losing(|_| None), "Misfit", "do not fit the split");
    assert_call(&losing(|step| Some(Observation { config_version: Some("old"), ..step })), "Misfit", "config_version");
    assert_call(&losing(|step| Some(Observation { eval_score: None, ..step })), "Misfit", "have a score");
    assert_call(&losing(|step| Some(Observation { cost_usd: None, ..step })), "Misfit", "known cost");
}

#[test]
fn only_an_agent_that_never_had_scores_is_judged_without_them() {
    let unscored = |expects_scores| {
        let mut rollout = Rollout { expects_scores, ..started(Outcome::Approve, "timeout_rate") };
        call(&mut rollout, 2000, |step, n, trial| vec![Observation { eval_score: None, ..fixed(step, n, trial) }])
    };
    assert_call(&unscored(false), "Promote", "judged without score");
    assert_call(&unscored(true), "Hold", "too few sessions have a score");
}

#[test]
fn sessions_count_once_settled_and_only_if_they_began_under_the_split() {
    let rollout = started(Outcome::Approve, "score");
    let counts = |settled, shape: for<'a> fn(Observation<'a>, i64, bool) -> Vec<Observation<'a>>| {
        let arms = gather(&rollout, 1000, settled, shape).overall;
        (arms.sessions(), arms.left_out())
    };
    let goes_on: for<'a> fn(Observation<'a>, i64, bool) -> Vec<Observation<'a>> =
        |step, _, _| vec![step, Observation { step_id: None, commit: 9, arrival: Arrival(5000), ..step }];
    assert_eq!(counts(Settled { quiet_since: 8, begun_by: 1 }, goes_on), (0, 0));
    assert_eq!(counts(Settled { quiet_since: 9, begun_by: 1 }, goes_on), (1000, 0));
    assert_eq!(counts(Settled { quiet_since: 8, begun_by: 2 }, goes_on), (1000, 0));
    assert_eq!(
        counts(ALL_SETTLED, |step, _, _| vec![step, Observation { commit: 1, arrival: Arrival(-1), ..step }]),
        (0, 0)
    );
    assert_eq!(counts(ALL_SETTLED, |step, _, _| vec![Observation { agent: "bank", ..step }]), (0, 0));
    assert_eq!(counts(ALL_SETTLED, |step, _, _| vec![Observation { config_version: None, ..step }]), (0, 1000));
    assert_eq!(
        counts(ALL_SETTLED, |step, _, _| vec![step, Observation { config_version: Some("x"), ..step }]),
        (0, 1000)
    );

    let (judged, left_out) = counts(ALL_SETTLED, |step, _, _| {
        vec![if step.arrival.0 < 400 { Observation { config_version: Some("old"), ..step } } else { step }]
    });
    assert!((600..610).contains(&judged) && left_out == 0, "{judged} {left_out}");
}

#[test]
fn a_flood_of_sessions_is_judged_on_a_fair_sample_of_whole_ones() {
    let mut rollout = started(Outcome::Approve, "timeout_rate");
    let judged = call(&mut rollout, 50_000, |step, n, trial| {
        vec![fixed(step, n, trial), Observation { step_id: Some(2), tool: None, ..step }]
    });
    assert_call(&judged, "Promote", "timeout_rate 2");
    let Arms { control, trial } = &rollout.evidence.overall;
    assert!(
        [control, trial]
            .iter()
            .all(|arm| (6000..6500).contains(&arm.sessions) && (arm.of(Measure::Cost).mean() - 0.02).abs() < 1e-9)
    );
}

#[test]
fn the_watch_compares_later_sessions_with_the_arm_that_lost() {
    let mut rollout = started(Outcome::Approve, "timeout_rate");
    assert_call(&call(&mut rollout, 2000, |step, n, trial| vec![fixed(step, n, trial)]), "Promote", "");
    rollout.promote("proven".into(), Snapshot { commit: 5, ..Snapshot::default() });
    assert_call(&call(&mut rollout, 2000, |step, _, _| vec![step]), "Hold", "no guardrail");
    let decayed = call(&mut rollout, 2000, |step, _, _| vec![Observation { eval_score: Some(0.7), ..step }]);
    assert_call(&decayed, "RollBack", "score 0.900 → 0.700");
}
