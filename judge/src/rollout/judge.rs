//! What follows from a rollout's evidence. Start at [`Rollout::weigh`].

use rrsi_config::{AGENT_MODULE, RolloutSettings};
use rrsi_model::pane::arms::{Quantity, Segment};
use rrsi_model::time::Time;

use super::guardrails::{Test, find_doubt, find_harm};
use super::ratio_mismatch::{ratio_mismatch, shares_differ, shortfall};
use super::sample::{ArmMoments, Sample, Stratum};
use super::{ArmCount, Arms, Comparison, Evidence, Harm, Measure, Phase, Rollout};

/// A tenant or capability with this share of the sessions can hold a promotion by looking worse.
const MATERIAL_SHARE: f64 = 0.01;
/// Where there are several, the trial arm needs this many times `min_sessions`, so that each such one is in it.
const SEGMENTED_FACTOR: u32 = 4;
/// The watch's window of recent sessions ends at this many times the control arm: more would add no precision.
const WATCH_FACTOR: f64 = 10.0;
/// `sessions_needed` looks no further than this.
const MAX_SESSIONS: f64 = 1e8;

#[derive(Clone, Debug, PartialEq)]
pub enum Judgement {
    Hold(String),
    /// A hold that more sessions will not end: the arms are not what the split should make them.
    RatioMismatch(String),
    /// A hold that is not worth going on with: the change is proven to do next to nothing for its aim.
    Futile(String),
    Widen,
    Promote(String),
    RollBack(String),
    /// The watch has seen harm. Only a new split can tell whether the change is its cause.
    Recheck(Harm),
    /// That split shows that it is not.
    Clear(String),
}

impl Rollout {
    /// Weighs the sessions that have settled by `now`.
    pub fn weigh(&mut self, evidence: &mut Evidence, settings: &RolloutSettings, now: Time) -> Judgement {
        evidence.settle(now);
        if self.phase == Phase::Watch {
            return self.watch(evidence, settings, now);
        }
        let judge = Judge::new(self, evidence, settings);
        let call = judge.call();
        let comparisons = judge.comparisons();
        let total = judge.arms.all.total();
        let sessions_needed = matches!(call, Judgement::Hold(_)).then(|| judge.sessions_needed()).flatten();
        let count = |arm: &ArmMoments| ArmCount { sessions: arm.sessions() as u64, left_out: arm.left_out() as u64 };
        self.evidence.overall = Arms { control: count(&total.control), trial: count(&total.trial) };
        self.comparisons = comparisons;
        self.sessions_needed = sessions_needed;

        let model_labelled = total.control.of(Quantity::ModelLabelled).plus(total.trial.of(Quantity::ModelLabelled));
        let marked = |reason: String| match model_labelled.count as u64 {
            0 => reason,
            scores => format!("{reason}; {scores} of the scores are model-labelled"),
        };
        match call {
            Judgement::Promote(proof) => Judgement::Promote(marked(proof)),
            Judgement::RollBack(harm) => Judgement::RollBack(marked(harm)),
            other => other,
        }
    }

    /// The whole watch is compared, so that late scores count, and its recent sessions, so that good hours cannot hide a bad one.
    fn watch(&self, evidence: &mut Evidence, settings: &RolloutSettings, now: Time) -> Judgement {
        let watched = self.windows.last().map_or(self.first_stratum, |window| window.stratum);
        let all = evidence.sample(&Segment::All, self.first_stratum);
        let segments = Vec::from_iter(
            self.segments(evidence, &all, 2.0 * f64::from(settings.min_capability_sessions.get()))
                .map(|(segment, sample)| (segment, sample.across_time(watched))),
        );
        let recent = evidence.recent_sample(self.first_stratum, watched).across_time(watched);
        let harm =
            find_harm(&all.across_time(watched), &segments, settings).or_else(|| find_harm(&recent, &[], settings));
        let Stratum { control, trial, .. } = recent.total();
        if trial.sessions() >= WATCH_FACTOR * control.sessions().max(settings.min_sessions.get().into()) {
            evidence.forget_recent(now);
        }
        harm.map_or_else(|| Judgement::Hold("no guardrail is proven worse".into()), Judgement::Recheck)
    }

    /// The tenants and capabilities with at least this many sessions, unless one has them all.
    fn segments<'e>(
        &self,
        evidence: &'e Evidence,
        all: &Sample,
        min_sessions: f64,
    ) -> impl Iterator<Item = (&'e Segment, Sample)> + use<'e> {
        let first = self.first_stratum;
        let sessions = all.sessions();
        let large = evidence.labelled_segments(first, min_sessions).into_iter();
        large
            .map(move |segment| (segment, evidence.sample(segment, first)))
            .filter(move |(_, sample)| sample.sessions() < sessions)
    }
}

/// The sessions that a promotion rests on.
#[derive(Clone)]
struct Compared {
    all: Sample,
    /// Those that called the changed tool, unless the change itself alters who does.
    reached: Option<Sample>,
}

struct Judge<'a> {
    rollout: &'a Rollout,
    evidence: &'a Evidence,
    settings: &'a RolloutSettings,
    arms: Compared,
    /// Those that are large enough to be tested for harm or to hold a promotion.
    segments: Vec<(&'a Segment, Sample)>,
}

impl<'a> Judge<'a> {
    fn new(rollout: &'a Rollout, evidence: &'a Evidence, settings: &'a RolloutSettings) -> Self {
        let [all, reached] =
            [Segment::All, Segment::Reached].map(|segment| evidence.sample(&segment, rollout.first_stratum));
        let whole = all.total();
        let part = reached.total();
        let is_trigger = rollout.target_module != AGENT_MODULE
            && !shares_differ(
                (part.control.sessions(), whole.control.sessions()),
                (part.trial.sessions(), whole.trial.sessions()),
            );
        let min_sessions =
            (2.0 * f64::from(settings.min_capability_sessions.get())).min(MATERIAL_SHARE * all.sessions());
        let segments = rollout.segments(evidence, &all, min_sessions.max(1.0)).collect();
        Self { rollout, evidence, settings, arms: Compared { all, reached: is_trigger.then_some(reached) }, segments }
    }

    fn call(&self) -> Judgement {
        if let Some(harm) = find_harm(&self.arms.all, &self.segments, self.settings) {
            return Judgement::RollBack(format!("proven worse{harm}"));
        }
        if let Some(ratio_mismatch) = ratio_mismatch(&self.arms.all, &self.rollout.windows) {
            return Judgement::RatioMismatch(ratio_mismatch);
        }
        match (self.rollout.phase, &self.rollout.suspicion) {
            (Phase::Canary, _) => self.obstacle_to_widening().map_or(Judgement::Widen, Judgement::Hold),
            (Phase::Recheck, Some(suspicion)) => self.recheck(suspicion),
            _ => match self.proof(&self.arms) {
                Ok(proof) => self
                    .doubt()
                    .or_else(|| shortfall(&self.arms.all, &self.rollout.windows))
                    .map_or(Judgement::Promote(proof), Judgement::Hold),
                Err(missing) => self.futility().map_or(Judgement::Hold(missing), Judgement::Futile),
            },
        }
    }

    /// The change is cleared once it is proven to explain under half of what the watch saw, or no more than its margin.
    fn recheck(&self, Harm { segment, comparison: seen }: &Harm) -> Judgement {
        let mut test = Test::for_promotion(self.settings);
        if *segment != Segment::All {
            test.min_sessions = self.settings.min_capability_sessions.get();
        }
        let guardrails =
            test.guardrails(&self.evidence.sample(segment, self.rollout.first_stratum), None, self.settings);
        let Some(now) = guardrails.into_iter().find(|guardrail| guardrail.measure == seen.measure) else {
            return Judgement::Hold(format!("the split is open again, and too few sessions have a {}", seen.measure));
        };
        let side_by_side = Harm { segment: segment.clone(), comparison: now };
        let is_cleared = now.is_proven_within(now.margin.unwrap_or_default().max(-seen.gain() / 2.0), test.alpha)
            && !(now.looks_past_margin() && now.gain() < -2.0 * now.standard_error);
        match is_cleared {
            true => Judgement::Clear(format!("side by side it is no worse{side_by_side}")),
            false => Judgement::Hold(format!("the split is open again, and has not cleared it yet{side_by_side}")),
        }
    }

    fn futility(&self) -> Option<String> {
        let verified = self.verification(&self.arms).filter(|verified| verified.least_gain() <= 0.0)?;
        let worthwhile = if verified.measure.is_failure_rate() {
            self.settings.worthwhile_share.0 * verified.control_mean
        } else {
            0.0
        };
        (verified.most_gain() < worthwhile).then(|| format!("proven to help little or not at all: {verified}"))
    }

    fn guardrails(&self, arms: &Compared, test: Test) -> Vec<Comparison> {
        let mut guardrails = test.guardrails(&arms.all, arms.reached.as_ref(), self.settings);
        guardrails.retain(|guardrail| self.is_logged(guardrail.measure));
        guardrails
    }

    /// A rate of failures is already of the sessions that called the tool.
    fn verification(&self, arms: &Compared) -> Option<Comparison> {
        let measure = Measure::from_name(&self.rollout.verification)?;
        let reached = arms.reached.as_ref().filter(|_| !measure.is_failure_rate());
        Test::for_promotion(self.settings).compare(measure, &arms.all, reached)
    }

    fn comparisons(&self) -> Vec<Comparison> {
        let verification = self
            .verification(&self.arms)
            .filter(|verified| self.arms.all.guardrails().all(|known| known != verified.measure));
        let test = Test::for_promotion(self.settings);
        let mut guardrails = self.guardrails(&self.arms, test);
        if guardrails.is_empty() {
            // Until enough sessions have reached the tool, all of them are better than nothing to look at.
            guardrails = self.guardrails(&Compared { all: self.arms.all.clone(), reached: None }, test);
        }
        guardrails.into_iter().chain(verification).collect()
    }

    fn too_few(&self, arms: &Compared, in_trial: u32) -> Option<String> {
        let total = arms.all.total();
        let min_sessions = self.settings.min_sessions.get();
        let control = total.control.sessions();
        let trial = total.trial.sessions();
        if control + trial == 0.0 && total.control.left_out() + total.trial.left_out() > 0.0 {
            return Some("no session logs the config_version that it was given".into());
        }
        (control < min_sessions.into() || trial < in_trial.max(min_sessions).into())
            .then(|| format!("too few sessions: {trial:.0} on the new config, {control:.0} on the old"))
    }

    /// A canary is judged on all its sessions: few of them may have reached the tool.
    fn obstacle_to_widening(&self) -> Option<String> {
        self.too_few(&self.arms, self.settings.canary_sessions).or_else(|| {
            let test = Test { credit: Comparison::gain, ..Test::for_promotion(self.settings) };
            let guardrails = test.guardrails(&self.arms.all, None, self.settings);
            let doubtful = guardrails.iter().find(|guardrail| guardrail.looks_past_margin());
            let doubtful = doubtful.map(|guardrail| format!("looks worse, but is not proven so: {guardrail}"));
            let lacks_scores = self.is_logged(Measure::Score)
                && guardrails.iter().all(|guardrail| guardrail.measure != Measure::Score);
            doubtful.or_else(|| lacks_scores.then(|| "too few sessions have a score".into()))
        })
    }

    /// A guardrail is waived only if nothing of it is logged.
    fn is_logged(&self, measure: Measure) -> bool {
        let total = self.arms.all.total();
        let both = total.control.measured(measure).plus(total.trial.measured(measure));
        match measure {
            Measure::Score => self.rollout.expects_scores || both.count > 0.0,
            Measure::Violations => self.rollout.has_boundary || both.sum > 0.0,
            Measure::Cost | Measure::Latency => both.sum > 0.0,
            Measure::Own(_) => both.sum_of_squares > 0.0,
            _ => true,
        }
    }

    /// What proves the change, or else what is missing.
    fn proof(&self, arms: &Compared) -> Result<String, String> {
        let factor = if self.segments.is_empty() { 1 } else { SEGMENTED_FACTOR };
        self.too_few(arms, factor.saturating_mul(self.settings.min_sessions.get())).map_or(Ok(()), Err)?;
        let test = Test::for_promotion(self.settings);
        let guardrails = self.guardrails(arms, test);
        let (logged, waived): (Vec<_>, Vec<_>) = arms.all.guardrails().partition(|measure| self.is_logged(*measure));
        if let Some(lacking) = logged.iter().find(|measure| guardrails.iter().all(|known| known.measure != **measure)) {
            return Err(match arms.reached.as_ref().filter(|_| test.compare(*lacking, &arms.all, None).is_some()) {
                Some(_) => format!("too few sessions call {} and have a {lacking}", self.rollout.target_module),
                None => format!("too few sessions have a {lacking}"),
            });
        }
        let aim = match Measure::from_name(&self.rollout.verification) {
            Some(measure) => {
                let verified = self.verification(arms).ok_or_else(|| format!("too few sessions have a {measure}"))?;
                if verified.least_gain() <= 0.0 {
                    return Err(format!("not proven better: {verified}"));
                }
                format!("proven better: {verified}")
            }
            None => "proven no worse".into(),
        };
        let is_unproven =
            |guardrail: &&Comparison| !guardrail.is_proven_within(guardrail.margin.unwrap_or_default(), test.alpha);
        if let Some(unproven) = guardrails.iter().find(is_unproven) {
            return Err(format!("not proven within its margin: {unproven}"));
        }
        let waived = waived.into_iter().filter(|measure| *measure != Measure::Violations);
        let waived: String = waived.map(|measure| format!("; judged without {measure}, which is not logged")).collect();
        Ok(format!("{aim}, with every guardrail within its margin{waived}"))
    }

    fn doubt(&self) -> Option<String> {
        let is_material = |sample: &Sample| sample.sessions() >= MATERIAL_SHARE * self.arms.all.sessions();
        let material =
            self.segments.iter().map(|(segment, sample)| (*segment, sample)).filter(|(_, sample)| is_material(sample));
        let tested = Vec::from_iter([(&Segment::All, &self.arms.all)].into_iter().chain(material));
        let harm =
            tested.iter().find_map(|(segment, sample)| find_doubt(segment, sample, tested.len(), self.settings))?;
        Some(format!("looks worse, but is not proven so{harm}"))
    }

    fn sessions_needed(&self) -> Option<u64> {
        let total = self.arms.all.total();
        let min_sessions = self.settings.min_sessions.get();
        let so_far = self.arms.all.sessions();
        let more = match self.rollout.phase {
            Phase::Canary => {
                (f64::from(self.settings.canary_sessions.max(min_sessions)) - total.trial.sessions())
                    / self.rollout.share
            }
            Phase::Even if self.too_few(&self.arms, 0).is_some() => (2.0 * f64::from(min_sessions) - so_far).max(1.0),
            Phase::Even if self.proof(&self.arms).is_err() => {
                let is_enough = |more: f64| {
                    let reached =
                        self.arms.reached.as_ref().map(|reached| reached.extended(more * reached.sessions() / so_far));
                    self.proof(&Compared { all: self.arms.all.extended(more), reached }).is_ok()
                };
                // Bisected by ratio, to within a few percent.
                let halve = |(low, high): (f64, f64), _| {
                    let middle = (low * high).sqrt();
                    if is_enough(middle) { (low, middle) } else { (middle, high) }
                };
                is_enough(MAX_SESSIONS).then(|| (0..9).fold((1.0, MAX_SESSIONS), halve).1)?
            }
            _ => return None,
        };
        (more > 0.0).then_some(more.ceil() as u64)
    }
}
