use rrsi_model::time::HOUR;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rrsi_config::Config;
use rrsi_model::Label;
use rrsi_model::pane::PaneSums;
use rrsi_model::session::{Session, summarize};
use serde_json::{Value, json};

use super::*;
use crate::outcome_tests::{batch_of, model, numbered, with};

/// A rollout, with the part of the dataflow that feeds it.
struct Bench {
    rollout: Rollout,
    config: Config,
    enrolment: Enrolment,
    evidence: Evidence,
    sessions: HashMap<Label, Session>,
    lease: Time,
    now: Time,
    /// Of each arm so far.
    counts: [i64; 2],
}

impl Bench {
    fn new(phase: Phase, module: &str, verification: &str) -> Self {
        let (config, now) = (Config::default(), Time::from_seconds(1_800_000_000));
        let mut rollout = Rollout {
            verification: verification.into(),
            base_version: "old".into(),
            version: "new".into(),
            ..Rollout::waiting("s1".into(), "shop".into(), module.into(), now)
        };
        rollout.start(phase == Phase::Canary, Plan::usual(&config.regularization.rollout), 0, now);
        let (enrolment, evidence, sessions) = Default::default();
        Self { rollout, config, enrolment, evidence, sessions, lease: Time::MAX, now, counts: [0; 2] }
    }

    fn even(verification: &str) -> Self {
        Self::new(Phase::Even, if verification.ends_with("_rate") { "query" } else { "agent" }, verification)
    }

    fn read(&mut self, records: &[Value]) {
        let leases = BTreeMap::from([("s1".to_owned(), self.lease)]);
        let (trials, mut panes) =
            (Trials::new([&self.rollout], &leases, Default::default(), &self.config), PaneSums::default());
        let parts: Vec<(Label, Arc<Session>)> =
            summarize(&[batch_of(records, self.now, &self.config)], &self.config.prices);
        for (id, part) in &parts {
            let session = self.sessions.entry(id.clone()).or_default();
            session.merge(part);
            session.state.trail.settle();
            self.enrolment.note_openings(id, session, &trials);
        }
        for (id, _) in &parts {
            self.enrolment.update(id, self.sessions.get_mut(id).unwrap(), &[], &trials, &mut panes);
        }
        panes.into_panes().into_iter().for_each(|pane| self.evidence.add(pane));
    }

    /// `act` gives a session's steps from its number within its arm, and whether that is the trial arm.
    fn work(&mut self, sessions: usize, act: impl Fn(i64, bool) -> Vec<Value>) {
        let mut records = Vec::new();
        for _ in 0..sessions {
            let id = format!("session-{}", self.counts[0] + self.counts[1]);
            let is_trial = self.rollout.split().tries(&id);
            self.counts[usize::from(is_trial)] += 1;
            let labels = json!({"agent": "shop", "config_version": if is_trial { "new" } else { "old" }});
            records.extend(
                numbered(&id, &act(self.counts[usize::from(is_trial)], is_trial))
                    .into_iter()
                    .map(|step| with(labels.clone(), step)),
            );
        }
        self.read(&records);
    }

    fn weigh_after(&mut self, time: Duration) -> Judgement {
        self.now = self.now + time;
        self.rollout.weigh(&mut self.evidence, &self.config.regularization.rollout, self.now)
    }

    /// An hour passes before the sessions, so the split has surely opened, and after them.
    fn run(&mut self, sessions: usize, act: impl Fn(i64, bool) -> Vec<Value>) -> Judgement {
        self.now = self.now + HOUR;
        self.work(sessions, act);
        self.weigh_after(HOUR)
    }

    fn weighed(&self) -> (u64, u64) {
        (self.rollout.evidence.overall.sessions(), self.rollout.evidence.overall.left_out())
    }
}

#[track_caller]
fn assert_call(call: Judgement, kind: &str, part: &str) {
    let call = format!("{call:?}");
    assert!(call.starts_with(kind) && call.contains(part), "expected {kind} with {part:?}, got {call}");
}

fn query(output: &str, ms: i64, more: Value) -> Value {
    let call = json!({"tool_call": {"name": "query", "input": "q", "output": output, "duration_ms": ms}, "eval_score": 0.9, "cost_usd": 0.01});
    with(call, more)
}

fn healthy(more: Value) -> Vec<Value> {
    vec![query("[1]", 100, more)]
}

/// Every fourth call times out, unless it has the new config.
fn fixed(number: i64, is_trial: bool) -> Vec<Value> {
    vec![query(if !is_trial && number % 4 == 0 { "Error: timed out" } else { "[1]" }, 100, json!({}))]
}

/// It passes in this many of 100 sessions, evenly spread.
fn passes(number: i64, of_100: i64) -> i64 {
    (number * 37 % 100 < of_100).into()
}

#[test]
fn the_half_width_is_that_of_the_published_sequence() {
    for (sessions, errors) in [(200.0, 4.975992), (5000.0, 2.779094), (1e6, 3.429912)] {
        assert!((compare::errors_to_prove(sessions, 0.05, 5000.0) - errors).abs() < 1e-6);
    }
}

#[test]
fn a_split_has_its_share_keeps_its_sessions_when_it_widens_and_differs_by_rollout() {
    let (canary, even) = (Bench::new(Phase::Canary, "agent", "cost").rollout, Bench::even("cost").rollout);
    let other = Rollout { suggestion_id: "s2".into(), ..even.clone() };
    let ids = || (0..20_000).map(|number| number.to_string());
    let tried: Vec<_> = ids().filter(|id| canary.split().tries(id)).collect();
    assert!((900..1100).contains(&tried.len()) && tried.iter().all(|id| even.split().tries(id)));
    assert!((400..600).contains(&tried.iter().filter(|id| other.split().tries(id)).count()));
    assert_eq!((1e6 * even.split().place_of("pinned")).round(), 546_256.0, "a session's arm must survive an upgrade");
}

#[test]
fn a_fix_is_promoted_after_about_the_sessions_that_it_said_it_needs() {
    let mut bench = Bench::even("timeout_rate");
    bench.run(150, fixed);
    assert_eq!(bench.rollout.sessions_needed, Some(50));
    assert_call(bench.run(80, fixed), "Hold", "not proven");
    let needed = bench.rollout.sessions_needed.unwrap() as usize;
    assert_call(bench.run(needed / 2, fixed), "Hold", "not proven");
    assert_call(bench.run(needed / 2 + 40, fixed), "Promote", "timeout_rate");
}

#[test]
fn a_longer_limit_does_not_prove_itself_on_calls_that_succeeded() {
    let mut bench = Bench::even("timeout_rate");
    let tasks = "agents: {shop: {tools: {query: {parameters: {timeout_ms: {type: integer, default: 50}}}}}}";
    bench.config = Config::parse(&[("task_config.yaml".to_owned(), tasks.to_owned())].into()).unwrap();
    let merely_late = bench.run(4000, |_, trial| vec![query("[1]", if trial { 40 } else { 100 }, json!({}))]);
    assert_call(merely_late, "Hold", "not proven better: timeout_rate 0.0% → 0.0%");
    assert_eq!(bench.rollout.sessions_needed, None);
}

#[test]
fn a_change_that_leaves_its_failures_as_they_are_is_futile_once_that_is_proven() {
    let mut bench = Bench::even("timeout_rate");
    assert_call(bench.run(1000, |n, _| fixed(n, false)), "Hold", "not proven better");
    assert_call(bench.run(9000, |n, _| fixed(n, false)), "Futile", "timeout_rate 25.0% → 25.0%");
}

#[test]
fn an_agent_with_no_scores_is_held_to_its_model_calls_and_loops() {
    let harms = [
        vec![model("500 server error")],
        vec![model("length")],
        vec![query("[1]", 0, json!({"eval_score": null, "cost_usd": 0})); 5],
    ];
    for harm in harms {
        let call = Bench::even("cost").run(1000, |n, trial| {
            let answer = with(model("stop"), json!({"cost_usd": if trial { 0.001 } else { 0.01 }}));
            [vec![answer], if trial && n % 3 == 0 { harm.clone() } else { Vec::new() }].concat()
        });
        assert_call(call, "RollBack", "failure_free 100.0% → 66.");
    }
}

#[test]
fn retries_that_mend_crashes_are_not_dearer_for_each_success() {
    let call = Bench::new(Phase::Even, "agent", "error_rate").run(1500, |n, trial| {
        let answer = with(model("stop"), json!({"cost_usd": 0.01}));
        match (n % 3, trial) {
            (0, false) => vec![model("429")],
            (0, true) => vec![model("429"), answer],
            _ => vec![answer],
        }
    });
    assert_call(call, "Promote", "error_rate 33.");
}

#[test]
fn a_cheaper_session_that_succeeds_less_is_no_saving() {
    let mut bench = Bench::even("cost");
    bench.run(2000, |n, trial| healthy(json!({"eval_score": passes(n, if trial { 40 } else { 80 }), "cost_usd": if trial { 0.006 } else { 0.008 }})));
    let cost = bench.rollout.comparisons.iter().find(|comparison| comparison.measure == Measure::Cost).unwrap();
    assert!((cost.control_mean - 0.010).abs() < 1e-4 && (cost.trial_mean - 0.015).abs() < 2e-4, "{cost}");
}

#[test]
fn one_runaway_session_does_not_hide_a_saving() {
    let cost = |n, trial| {
        if trial && n == 7 {
            20.0
        } else if trial {
            0.005
        } else {
            0.01
        }
    };
    assert_call(
        Bench::even("cost").run(4000, |n, trial| healthy(json!({"cost_usd": cost(n, trial)}))),
        "Promote",
        "cost $0.0100 → $0.005",
    );
}

#[test]
fn harm_to_one_tenant_or_capability_holds_a_promotion_and_is_then_rolled_back() {
    for (label, named) in [("capability", "for small: score"), ("tenant", "for tenant small: score")] {
        let mut bench = Bench::even("score");
        let act = |n: i64, trial| {
            let (name, score) = if n % 33 == 0 {
                ("small".into(), if trial { 0.0 } else { 0.8 })
            } else {
                (format!("t{}", n % 7), if trial { 0.9 } else { 0.8 })
            };
            healthy(json!({label: name, "eval_score": score}))
        };
        assert_call(bench.run(500, act), "Hold", "too few sessions");
        assert_call(bench.run(700, act), "Hold", &format!("looks worse, but is not proven so {named}"));
        assert_call(bench.run(1300, act), "RollBack", &format!("{named} 0.800 → 0.000"));
    }
}

#[test]
fn more_boundary_violations_are_harm() {
    let mut bench = Bench::even("cost");
    let rules = "boundary: {rules: [{name: advice, match: [buy now], reply: I cannot say.}]}";
    bench.config = Config::parse(&[("regularization.yaml".to_owned(), rules.to_owned())].into()).unwrap();
    let call = bench.run(3000, |n, trial| {
        healthy(json!({"final_output": if trial && n % 20 == 0 { "Buy now!" } else { "Hello." }, "cost_usd": if trial { 0.001 } else { 0.01 }}))
    });
    assert_call(call, "RollBack", "violations 0.0% → 5.0%");
}

#[test]
fn cost_may_grow_only_as_far_as_a_gain_pays_for_it() {
    let dearer = |sessions, passing: i64| {
        Bench::even("score").run(sessions, move |n, trial| {
            healthy(json!({"eval_score": passes(n, if trial { passing } else { 60 }), "cost_usd": if trial { 0.018 } else { 0.01 }}))
        })
    };
    assert_call(dearer(240, 80), "Hold", "not proven better");
    assert_call(dearer(4000, 80), "Promote", "score");
    assert_call(dearer(4000, 60), "RollBack", "cost");
}

#[test]
fn time_counts_what_lies_between_steps() {
    let mut bench = Bench::even("cost");
    let began = (bench.now + HOUR).0;
    let slower = bench.run(2000, |_, trial| {
        vec![
            query("[1]", 100, json!({"timestamp": began})),
            json!({"timestamp": began + if trial { 9_000_000 } else { 2_000_000 }}),
        ]
    });
    assert_call(slower, "RollBack", "latency 2100 ms → 9100 ms");
}

#[test]
fn a_canary_widens_with_enough_sessions_unless_it_looks_worse() {
    let canary = |sessions, passing: i64| {
        Bench::new(Phase::Canary, "agent", "cost")
            .run(sessions, move |n, trial| healthy(json!({"eval_score": passes(n, if trial { passing } else { 80 })})))
    };
    assert_call(canary(3000, 80), "Hold", "too few");
    assert_call(canary(5000, 80), "Widen", "");
    assert_call(canary(5000, 76), "Hold", "looks worse");
    assert_call(canary(5000, 50), "RollBack", "score");
}

#[test]
fn the_canary_still_counts_after_it_widens_and_a_change_of_traffic_does_not_bias_it() {
    let mut bench = Bench::new(Phase::Canary, "agent", "no_worse");
    assert_call(bench.run(5000, |_, _| healthy(json!({"eval_score": 1.0}))), "Widen", "");
    bench.rollout.widen(bench.now);
    assert_call(bench.run(1000, |_, _| healthy(json!({"eval_score": 0.95}))), "Promote", "proven no worse");
    let score = bench.rollout.comparisons[0];
    assert!(score.gain().abs() < 1e-9 && score.control_sessions + score.trial_sessions == 6000, "{score:?}");
}

#[test]
fn a_tool_is_judged_on_the_sessions_that_reach_it_unless_the_change_alters_which_do() {
    let run = |reach_in_trial: i64| {
        let mut bench = Bench::even("timeout_rate");
        let call = bench.run(4000, |n, trial| match n % if trial { reach_in_trial } else { 10 } {
            0 => fixed(n / 10, trial),
            _ => vec![json!({"eval_score": passes(n, 50), "cost_usd": 0.01})],
        });
        (call, bench.rollout.comparisons[0].trial_sessions)
    };
    let (call, sessions) = run(10);
    assert_call(call, "Promote", "timeout_rate");
    assert!((180..220).contains(&sessions) && run(5).1 > 1800);
}

#[test]
fn an_arm_that_loses_its_bad_sessions_their_scores_or_its_prices_is_not_promoted() {
    let losing = |lost: Vec<Value>| {
        Bench::even("timeout_rate")
            .run(4000, move |n, trial| if trial && n % 4 == 0 { lost.clone() } else { fixed(n, trial) })
    };
    assert_call(losing(healthy(json!({}))), "Promote", "");
    assert_call(losing(Vec::new()), "RatioMismatch", "do not fit the split");
    assert_call(losing(healthy(json!({"config_version": "old"}))), "RatioMismatch", "config_version");
    assert_call(losing(healthy(json!({"eval_score": null}))), "RatioMismatch", "have a score");
    assert_call(losing(healthy(json!({"cost_usd": null}))), "RatioMismatch", "known cost");
}

#[test]
fn a_trial_arm_that_looks_short_is_held_before_that_is_proven() {
    let act = |n, trial| if trial && n % 17 == 0 { Vec::new() } else { fixed(n, trial) };
    assert_call(Bench::even("timeout_rate").run(2000, act), "Hold", "short of its share");
}

#[test]
fn sessions_that_stop_answering_or_are_disliked_are_not_promoted_for_being_cheap() {
    let cheaper = |tenth: Vec<Value>| {
        Bench::even("cost").run(2000, move |n, trial| {
            let call = query("[1]", 100, json!({"eval_score": null, "cost_usd": if trial { 0.005 } else { 0.01 }}));
            let end = if trial && n % 10 == 0 { tenth.clone() } else { vec![json!({"final_output": "Done."})] };
            [vec![call], end].concat()
        })
    };
    assert_call(cheaper(vec![json!({"final_output": "Done.", "signal": "thumbs_up"})]), "Promote", "");
    assert_call(cheaper(Vec::new()), "RatioMismatch", "90% of trial sessions give an answer");
    assert_call(cheaper(vec![json!({"final_output": " "})]), "RatioMismatch", "give an answer");
    assert_call(
        cheaper(vec![json!({"final_output": "Done.", "signal": "thumbs_down"})]),
        "RatioMismatch",
        "are disliked",
    );
    assert_call(cheaper(vec![json!({"agent_error": "RecursionError"})]), "RollBack", "failure_free");
}

#[test]
fn only_an_agent_that_never_had_scores_is_judged_without_them() {
    let unscored = |expects_scores| {
        let mut bench = Bench::even("timeout_rate");
        bench.rollout.expects_scores = expects_scores;
        bench.run(2000, |n, trial| vec![with(fixed(n, trial).remove(0), json!({"eval_score": null}))])
    };
    assert_call(unscored(false), "Promote", "judged without score");
    assert_call(unscored(true), "Hold", "too few sessions have a score");
}

#[test]
fn a_session_counts_once_it_has_settled_and_is_revised_by_what_comes_late() {
    let mut bench = Bench::even("score");
    bench.now = bench.now + HOUR;
    bench.work(400, |_, _| healthy(json!({})));
    let for_each = |fields: Value| {
        Vec::from_iter((0..400).map(|number| with(json!({"session_id": format!("session-{number}")}), fields.clone())))
    };
    bench.weigh_after(Duration::from_mins(4));
    assert_eq!(bench.weighed(), (0, 0));
    bench.read(&for_each(json!({"step_id": 5})));
    bench.weigh_after(Duration::from_mins(4));
    assert_eq!(bench.weighed(), (0, 0));
    bench.weigh_after(Duration::from_mins(2));
    assert_eq!((bench.weighed(), bench.rollout.comparisons[0].trial_mean), ((400, 0), 0.9));
    bench.read(&for_each(json!({"eval_score": 0.25})));
    bench.weigh_after(Duration::ZERO);
    assert_eq!((bench.weighed(), bench.rollout.comparisons[0].trial_mean), ((400, 0), 0.25));
}

#[test]
fn only_the_agents_own_production_sessions_in_scope_count() {
    for (labels, expected) in [
        (json!({"environment": "prod-eu"}), (400, 0)),
        (json!({"environment": "Staging"}), (0, 0)),
        (json!({"agent": "bank"}), (0, 0)),
        (json!({"config_version": null}), (0, 400)),
        (json!({"tenant": "globex", "config_version": "old"}), (0, 0)),
    ] {
        let mut bench = Bench::even("score");
        bench.rollout.scope.tenant.insert("acme".into());
        bench.run(400, |_, _| healthy(with(json!({"tenant": "acme"}), labels.clone())));
        assert_eq!(bench.weighed(), expected, "{labels}");
    }
}

#[test]
fn sessions_from_before_a_split_or_during_a_lapse_are_passed_over_and_no_exposed_one_is() {
    let (mut bench, stale) = (Bench::even("score"), |_, _| healthy(json!({"config_version": "old"})));
    let second = Duration::from_secs(1);
    bench.work(300, stale);
    bench.now = bench.now + second;
    bench.work(400, |_, _| healthy(json!({})));
    (bench.lease, bench.now) = (bench.now, bench.now + second);
    bench.work(300, stale);
    let before = bench.counts[1];
    bench.work(20, |_, _| healthy(json!({})));
    let exposed_late = (bench.counts[1] - before) as u64;
    bench.rollout.resume(Some(bench.lease), bench.now + second);
    (bench.lease, bench.now) = (Time::MAX, bench.now + 2 * second);
    bench.work(400, |_, _| healthy(json!({})));
    bench.weigh_after(HOUR);
    let (weighed, left_out) = bench.weighed();
    assert!((790..=800).contains(&(weighed - exposed_late)) && left_out == 0, "{weighed} {left_out}");
}

#[test]
fn harm_in_the_watch_undoes_a_change_only_if_a_new_split_confirms_it() {
    for (score_without_it, verdict) in [(0.9, "RollBack"), (0.7, "Clear")] {
        let mut bench = Bench::even("timeout_rate");
        assert_call(bench.run(1000, fixed), "Promote", "");
        bench.rollout.promote("proven".into(), bench.now);
        // Many good hours do not hide a bad one.
        assert_call(bench.run(12_000, |_, _| healthy(json!({}))), "Hold", "no guardrail");
        let Judgement::Recheck(suspicion) = bench.run(500, |_, _| healthy(json!({"eval_score": 0.7}))) else {
            panic!("it went unseen")
        };
        bench.rollout.reopen(suspicion, bench.now);
        assert_call(
            bench.run(600, |_, trial| healthy(json!({"eval_score": if trial { 0.7 } else { score_without_it }}))),
            verdict,
            "score",
        );
        bench.rollout.clear("", bench.now);
        let afterwards = bench.run(1000, |_, _| healthy(json!({"eval_score": 0.7})));
        assert_eq!(
            matches!(afterwards, Judgement::Hold(_)),
            verdict == "Clear",
            "a fault that lasts is now the reference"
        );
    }
}

#[test]
fn a_quiet_agent_gets_a_larger_canary_and_a_later_deadline_unless_they_are_set() {
    let traffic = |sessions: f64, days| Traffic {
        sessions,
        days: Some(days),
        scored: sessions,
        mean_score: Some(0.8),
        score_variance: Some(0.16),
        ..Traffic::default()
    };
    let figures = |plan: Plan| (plan.canary_share, plan.deadline_hours, plan.expected_days.map(f64::round));
    let usual = RolloutSettings::default();
    assert_eq!(figures(Plan::new(&traffic(3500.0, 7.0), &usual)), (0.25, 1440.0, Some(34.0)));
    assert_eq!(figures(Plan::new(&traffic(700_000.0, 7.0), &usual)), (0.05, 72.0, Some(0.0)));
    assert_eq!(figures(Plan::new(&traffic(30.0, 0.01), &usual)), (0.05, 72.0, None));
    let set = serde_json::from_value(json!({"canary_share": 0.1, "agents": {"shop": {"deadline_hours": 336}}}))
        .map(|all: RolloutSettings| all.of_agent("shop").into_owned());
    assert_eq!(figures(Plan::new(&traffic(3500.0, 7.0), &set.unwrap())), (0.1, 336.0, Some(36.0)));
}
