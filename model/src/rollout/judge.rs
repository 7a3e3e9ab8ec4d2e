//! What follows from a rollout's evidence. Start at [`Rollout::weigh`].

use super::{Arm, Arms, Comparison, Evidence, Measure, Phase, Rollout};
use crate::alert::one_line;
use crate::config::RolloutSettings;

/// Arms do not fit their split if they differ by this many standard errors,
const MISFIT_ERRORS: f64 = 3.5;
/// and by this share, which would be enough to hide a fall past the margin.
const MISFIT_SHARE: f64 = 0.02;
/// A margin is a share of the control arm's mean, and of at least this: 2% of nothing cannot be proven.
const LOWEST_QUALITY: f64 = 0.1;
/// `sessions_needed` looks no further than this.
const MAX_SESSIONS: f64 = 1e8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    Hold(String),
    /// A hold that more sessions will not end: the arms are not what the split should make them.
    Misfit(String),
    /// A hold that is not worth going on with: the change is proven to do next to nothing for its aim.
    Futile(String),
    Widen,
    Promote(String),
    RollBack(String),
}

/// Which gain in quality is taken to pay for more cost and time.
type Credit = fn(&Comparison) -> f64;

impl Rollout {
    /// Takes in what the current stretch shows by now.
    pub fn weigh(&mut self, stretch: &Evidence, settings: &RolloutSettings) -> Call {
        self.evidence = self.earlier.clone();
        self.evidence.add(stretch);
        let judge = Judge { rollout: self, settings };
        let (call, comparisons) = (judge.call(), judge.all_comparisons());
        let sessions_needed = matches!(call, Call::Hold(_)).then(|| judge.sessions_needed()).flatten();
        (self.comparisons, self.sessions_needed) = (comparisons, sessions_needed);
        let marked = |reason: String| match self.evidence.model_labelled {
            0 => reason,
            scores => format!("{reason}; {scores} of the scores are model-labelled"),
        };
        match call {
            Call::Promote(proof) => Call::Promote(marked(proof)),
            Call::RollBack(harm) => Call::RollBack(marked(harm)),
            other => other,
        }
    }
}

struct Judge<'a> {
    rollout: &'a Rollout,
    settings: &'a RolloutSettings,
}

impl Judge<'_> {
    fn call(&self) -> Call {
        let arms = &self.rollout.evidence.overall;
        if let Some(harm) = self.harm() {
            return Call::RollBack(harm);
        }
        if self.rollout.phase == Phase::Watch {
            return Call::Hold("no guardrail is proven worse".into());
        }
        if let Some(misfit) = misfit(arms, self.rollout.share) {
            return Call::Misfit(misfit);
        }
        if self.rollout.phase == Phase::Canary {
            return self.obstacle_to_widening(arms).map_or(Call::Widen, Call::Hold);
        }
        self.proof(arms)
            .map_or_else(|missing| self.futility(arms).map_or(Call::Hold(missing), Call::Futile), Call::Promote)
    }

    fn futility(&self, arms: &Arms) -> Option<String> {
        let verified = self.verification(arms).filter(|verified| verified.least_gain() <= 0.0)?;
        let is_failure_rate = !Measure::GUARDRAILS.contains(&verified.measure);
        let worthwhile = if is_failure_rate { self.settings.worthwhile_share.0 * verified.control_mean } else { 0.0 };
        (verified.most_gain() < worthwhile).then(|| format!("proven to help little or not at all: {verified}"))
    }

    fn alpha(&self) -> f64 {
        self.settings.alpha.0 / Measure::GUARDRAILS.len() as f64
    }

    fn guardrails(&self, arms: &Arms, alpha: f64, min_sessions: u32, credit: Credit) -> Vec<Comparison> {
        let compare = |measure| Comparison::of(measure, arms, alpha, min_sessions);
        let mut guardrails: Vec<_> = Measure::GUARDRAILS.into_iter().filter_map(compare).collect();
        let gain = guardrails.iter().filter(|guardrail| guardrail.measure.is_quality()).map(credit).fold(0.0, f64::max);
        let growth = self.settings.max_growth.0 + self.settings.growth_per_point.0 * 100.0 * gain;
        for guardrail in &mut guardrails {
            guardrail.margin = Some(match guardrail.measure.is_quality() {
                true => self.settings.max_fall.0 * guardrail.control_mean.max(LOWEST_QUALITY),
                false => growth * guardrail.control_mean,
            });
        }
        guardrails
    }

    fn overall_guardrails(&self, arms: &Arms, credit: Credit) -> Vec<Comparison> {
        self.guardrails(arms, self.alpha(), self.settings.min_sessions.get(), credit)
    }

    fn verification(&self, arms: &Arms) -> Option<Comparison> {
        Comparison::of(self.rollout.verification.into(), arms, self.alpha(), self.settings.min_sessions.get())
    }

    fn all_comparisons(&self) -> Vec<Comparison> {
        let arms = &self.rollout.evidence.overall;
        let verification = self.verification(arms).filter(|verified| !Measure::GUARDRAILS.contains(&verified.measure));
        self.overall_guardrails(arms, Comparison::least_gain).into_iter().chain(verification).collect()
    }

    /// Cost is proven long before quality is. So it is harm only once no gain that is still
    /// possible would pay for it.
    fn harm(&self) -> Option<String> {
        let Evidence { overall, capabilities, .. } = &self.rollout.evidence;
        if overall.control.sessions.min(overall.trial.sessions) < self.settings.min_sessions.get().into() {
            return None;
        }
        let first_harm = |guardrails: Vec<Comparison>| {
            guardrails
                .into_iter()
                .find(|guardrail| guardrail.most_gain() < 0.0 && is_past_margin(guardrail, guardrail.gain()))
        };
        // Half of the risk of a false rollback is for the whole, and half is shared by the capabilities.
        let (alpha, min_sessions) = (self.alpha() / 2.0, self.settings.min_sessions.get());
        if let Some(harm) = first_harm(self.guardrails(overall, alpha, min_sessions, Comparison::most_gain)) {
            return Some(format!("proven worse: {harm}"));
        }
        let (alpha, min_sessions) = (alpha / capabilities.len() as f64, self.settings.min_capability_sessions.get());
        capabilities.iter().filter(|_| capabilities.len() > 1).find_map(|(capability, arms)| {
            let harm = first_harm(self.guardrails(arms, alpha, min_sessions, Comparison::most_gain))?;
            Some(format!("proven worse for {}: {harm}", one_line(capability, 80)))
        })
    }

    fn too_few(&self, arms: &Arms, in_trial: u32) -> Option<String> {
        let (control, trial, min_sessions) =
            (arms.control.sessions, arms.trial.sessions, self.settings.min_sessions.get());
        if arms.sessions() == 0 && arms.left_out() > 0 {
            return Some("no session logs the config_version that it was given".into());
        }
        (control < min_sessions.into() || trial < in_trial.max(min_sessions).into())
            .then(|| format!("too few sessions: {trial} on the new config, {control} on the old"))
    }

    fn obstacle_to_widening(&self, arms: &Arms) -> Option<String> {
        self.too_few(arms, self.settings.canary_sessions).or_else(|| {
            let guardrails = self.overall_guardrails(arms, Comparison::gain);
            let doubtful = guardrails.iter().find(|guardrail| is_past_margin(guardrail, guardrail.gain()));
            let doubtful = doubtful.map(|guardrail| format!("looks worse, but is not proven so: {guardrail}"));
            doubtful.or_else(|| self.lacks_sessions(Measure::Score, arms))
        })
    }

    /// A guardrail is waived only if nothing of it is logged.
    fn is_logged(&self, measure: Measure, arms: &Arms) -> bool {
        let is_expected = measure == Measure::Score && self.rollout.expects_scores;
        is_expected || arms.control.of(measure).count + arms.trial.of(measure).count > 0.0
    }

    fn lacks_sessions(&self, measure: Measure, arms: &Arms) -> Option<String> {
        let fewest = arms.control.of(measure).count.min(arms.trial.of(measure).count);
        (self.is_logged(measure, arms) && fewest < self.settings.min_sessions.get().into())
            .then(|| format!("too few sessions have a {measure}"))
    }

    /// What proves the change, or else what is missing.
    fn proof(&self, arms: &Arms) -> Result<String, String> {
        let lacking = || Measure::GUARDRAILS.into_iter().find_map(|measure| self.lacks_sessions(measure, arms));
        self.too_few(arms, 0).or_else(lacking).map_or(Ok(()), Err)?;
        let verification = self.rollout.verification;
        let verified = self.verification(arms).ok_or_else(|| format!("too few sessions have a {verification}"))?;
        if verified.least_gain() <= 0.0 {
            return Err(format!("not proven better: {verified}"));
        }
        let guardrails = self.overall_guardrails(arms, Comparison::least_gain);
        if let Some(unproven) = guardrails.iter().find(|guardrail| is_past_margin(guardrail, guardrail.least_gain())) {
            return Err(format!("not proven within its margin: {unproven}"));
        }
        let waived = Measure::GUARDRAILS.into_iter().filter(|measure| !self.is_logged(*measure, arms));
        let waived: String = waived.map(|measure| format!("; judged without {measure}, which is not logged")).collect();
        Ok(format!("proven better: {verified}, with every guardrail within its margin{waived}"))
    }

    fn sessions_needed(&self) -> Option<u64> {
        let (arms, share) = (&self.rollout.evidence.overall, self.rollout.share);
        let (so_far, min_sessions) = (arms.sessions() as f64, self.settings.min_sessions.get());
        let to_fill_trial = |sessions: u32| (f64::from(sessions) - arms.trial.sessions as f64) / share;
        let more = match self.rollout.phase {
            Phase::Canary => to_fill_trial(self.settings.canary_sessions.max(min_sessions)),
            Phase::Even if self.too_few(arms, 0).is_some() => (2.0 * f64::from(min_sessions) - so_far).max(1.0),
            Phase::Even => {
                let factors = std::iter::successors(Some(1.0), |factor| Some(factor * 1.1));
                let mut within_reach = factors.take_while(|factor| factor * so_far < MAX_SESSIONS);
                (within_reach.find(|factor| self.proof(&arms.times(*factor)).is_ok())? - 1.0) * so_far
            }
            _ => return None,
        };
        (more > 0.0).then_some(more.ceil() as u64)
    }
}

fn is_past_margin(guardrail: &Comparison, gain: f64) -> bool {
    guardrail.margin.is_some_and(|margin| gain < -margin)
}

/// Sessions that vanish from one arm, or lose their score there, are likely its worst.
fn misfit(Arms { control, trial }: &Arms, share: f64) -> Option<String> {
    let seen = |arm: &Arm| (arm.sessions + arm.left_out) as f64;
    let all = seen(control) + seen(trial);
    let (surplus, spread) = ((seen(trial) - share * all).abs(), share * (1.0 - share) * all);
    if surplus > MISFIT_ERRORS * spread.sqrt() && surplus > MISFIT_SHARE * spread {
        return Some(format!("the arms do not fit the split: {} of {all} sessions are in the trial arm", seen(trial)));
    }
    let differs = |what: &str, part_and_whole: &dyn Fn(&Arm) -> (f64, f64)| {
        let ((old_part, old_whole), (new_part, new_whole)) = (part_and_whole(control), part_and_whole(trial));
        let (old, new, both) =
            (old_part / old_whole, new_part / new_whole, (old_part + new_part) / (old_whole + new_whole));
        let error = (both * (1.0 - both) * (old_whole.recip() + new_whole.recip())).sqrt();
        ((new - old).abs() > MISFIT_SHARE.max(MISFIT_ERRORS * error)).then(|| {
            format!(
                "the arms are not alike: {:.0}% of trial sessions {what}, and {:.0}% of the others",
                100.0 * new,
                100.0 * old
            )
        })
    };
    let having = |measure| move |arm: &Arm| (arm.of(measure).count, arm.sessions as f64);
    differs("log the config_version of their arm", &|arm| (arm.sessions as f64, seen(arm)))
        .or_else(|| differs("have a score", &having(Measure::Score)))
        .or_else(|| differs("have a known cost", &having(Measure::Cost)))
}
