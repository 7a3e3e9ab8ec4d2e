//! A lesson's life. Of the sessions that would have recalled it, half get it, and confidence follows what they show.

use rrsi_config::LessonSettings;
use rrsi_judge::rollout::{Comparison, Measure, Moments};
use rrsi_model::named_enum;
use rrsi_model::time::Time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Lesson;
use crate::episode::Episode;

/// The gains that a lesson which helps may bring, in deviations of one session. Each is as likely.
const GAINS: [f64; 4] = [0.1, 0.2, 0.4, 0.8];
/// One session of endless failures must not decide.
const MOST_COUNTED: u32 = 20;
/// Fewer errors do not prove a lesson under which success looks this much lower.
const MAX_FALL: f64 = 0.02;
const HARM_ALPHA: f64 = 0.025;
/// Once proven, the sessions with it weigh at most this many times those that went without.
const RECENT_WEIGHT: f64 = 2.0;

named_enum! {
    pub enum LessonStatus {
        /// For the anchors, or a person.
        Waiting = "waiting",
        Rejected = "rejected",
        Trial = "trial",
        Active = "active",
        Withdrawn = "withdrawn",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LessonArm {
    pub success: Moments,
    pub errors: Moments,
    pub retries: Moments,
    /// Whether a session said that it used the lesson.
    pub used: Moments,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LessonState {
    pub id: String,
    pub lesson: Lesson,
    pub source: String,
    pub status: LessonStatus,
    pub reason: String,
    pub confidence: f64,
    /// The person who let every tenant have it.
    pub widened_by: Option<String>,
    pub created_at: Time,
    /// When its trial began, or a session last got it and did not call it useless.
    pub fresh_at: Time,
    pub with: LessonArm,
    pub without: LessonArm,
}

/// Each change is of the mean for a session with the lesson, against one without.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LessonFigures {
    pub use_rate: f64,
    pub success_change: f64,
    pub retries_change: f64,
    pub errors_change: f64,
    /// From 0 to 1: the mean of the use, and of the three changes, each as 0.5 for none and 1 for twice as good.
    pub quality: f64,
}

impl LessonState {
    pub fn waiting(id: String, lesson: Lesson, source: &str, now: Time) -> Self {
        let source = source.to_owned();
        let status = LessonStatus::Waiting;
        Self {
            id,
            lesson,
            source,
            status,
            reason: Default::default(),
            confidence: Default::default(),
            widened_by: Default::default(),
            created_at: now,
            fresh_at: now,
            with: Default::default(),
            without: Default::default(),
        }
    }

    pub fn is_served(&self) -> bool {
        matches!(self.status, LessonStatus::Trial | LessonStatus::Active)
    }

    /// With no session, nothing could be learned from serving it on trial.
    pub fn is_for(&self, session_id: Option<&str>) -> bool {
        let is_tried = |id: &str| xxh3_64_with_seed(id.as_bytes(), xxh3_64(self.id.as_bytes())) & 1 == 1;
        self.status == LessonStatus::Active || session_id.is_some_and(is_tried)
    }

    pub fn begin_trial(&mut self, settings: &LessonSettings, now: Time) {
        self.status = LessonStatus::Trial;
        self.reason = "half of the sessions that would recall it get it".into();
        self.confidence = settings.first_confidence.0;
        self.fresh_at = now;
        self.with = Default::default();
        self.without = Default::default();
    }

    pub fn end(&mut self, status: LessonStatus, reason: String) {
        self.status = status;
        self.reason = reason;
    }

    /// `success` is from 0 to 1.
    pub fn observe(&mut self, episode: &Episode, success: f64, was_withheld: bool, now: Time) {
        let is_welcome = !was_withheld && !episode.useless.contains(&self.id);
        let is_used = is_welcome && episode.used_lessons.contains(&self.id);
        let arm = if was_withheld { &mut self.without } else { &mut self.with };
        let count = |number: u32| f64::from(number.min(MOST_COUNTED));
        let seen =
            [success, count(episode.failed_calls), count(episode.retries + episode.user_retries), is_used.into()];
        for (sum, value) in arm.parts().into_iter().zip(seen) {
            *sum = sum.plus(Moments::of(value));
        }
        self.fresh_at = if is_welcome { now } else { self.fresh_at };
    }

    /// Confidence is a posterior chance, so it may be looked at after every session.
    pub fn weigh(&mut self, settings: &LessonSettings) {
        let fade = RECENT_WEIGHT * self.without.success.count / self.with.success.count;
        if self.status == LessonStatus::Active && fade < 1.0 {
            self.with.parts().into_iter().for_each(|sum| *sum = sum.times(fade));
        }
        let with = self.with;
        let without = self.without;
        let min_sessions = settings.min_sessions.get();
        let Some(success) =
            Comparison::between(Measure::Score, without.success, with.success, HARM_ALPHA, min_sessions)
        else {
            return;
        };
        let ratio =
            likelihood_ratio(without.success, with.success).midpoint(likelihood_ratio(with.errors, without.errors));
        self.confidence = (1.0 + (settings.first_confidence.0.recip() - 1.0) / ratio).recip();
        let figures = format!(
            "success {:.3} → {:.3}, errors {:.2} → {:.2} a session",
            success.control_mean,
            success.trial_mean,
            without.errors.mean(),
            with.errors.mean()
        );
        if success.most_gain() < 0.0 {
            self.confidence = 0.0;
            self.end(LessonStatus::Withdrawn, format!("proven worse: {figures}"));
        } else if self.confidence < settings.floor.0 {
            self.end(LessonStatus::Withdrawn, format!("it does not help: {figures}"));
        } else if self.status == LessonStatus::Trial
            && self.confidence >= settings.proven.0
            && success.gain() >= -MAX_FALL
        {
            self.end(LessonStatus::Active, format!("proven: {figures}"));
        }
    }

    /// `None` while an arm has no session.
    pub fn figures(&self) -> Option<LessonFigures> {
        let with = self.with;
        let without = self.without;
        let rise = |of: fn(&LessonArm) -> Moments| of(&with).mean() - of(&without).mean();
        let relative = |of: fn(&LessonArm) -> Moments| {
            let larger = of(&with).mean().max(of(&without).mean());
            if larger > 0.0 { (rise(of) / larger).clamp(-0.5, 0.5) } else { 0.0 }
        };
        (with.success.count > 0.0 && without.success.count > 0.0).then(|| LessonFigures {
            use_rate: with.used.mean(),
            success_change: rise(|arm| arm.success),
            retries_change: rise(|arm| arm.retries),
            errors_change: rise(|arm| arm.errors),
            quality: (with.used.mean() + 1.5 + relative(|arm| arm.success)
                - relative(|arm| arm.retries)
                - relative(|arm| arm.errors))
                / 4.0,
        })
    }
}

impl LessonArm {
    fn parts(&mut self) -> [&mut Moments; 4] {
        [&mut self.success, &mut self.errors, &mut self.retries, &mut self.used]
    }
}

/// How much likelier these are if `higher` has a gain, than if the two are alike. Arms that never vary are alike.
fn likelihood_ratio(lower: Moments, higher: Moments) -> f64 {
    let deviation = lower.plus(higher).variance().sqrt();
    let sessions = (lower.count.recip() + higher.count.recip()).recip();
    let seen = (higher.mean() - lower.mean()) / deviation.max(1e-6);
    GAINS.iter().map(|gain| (sessions * gain * (seen - gain / 2.0)).exp()).sum::<f64>() / GAINS.len() as f64
}
