//! The settings of models, recall and lessons.

use std::num::NonZeroU32;

use crate::{Share, UpTo, positive, section};

section! {
    /// A model is `owner/name` on Hugging Face, or a folder that starts with `/` or `.`.
    #[derive(PartialEq)]
    ModelSettings {
        embeddings: String = "Xenova/all-MiniLM-L6-v2".into(),
        /// It scores the sessions that have no score, in place of a fitted head.
        classifier: Option<String> = None,
        /// By default its last.
        good_label: Option<String> = None,
        /// The share of a core that scoring and remembering sessions may take.
        cores: Share = UpTo(0.1),
        /// For loading a model, and again for each text. A download does not count.
        seconds: NonZeroU32 = positive(60),
    }
}

section! {
    #[derive(Copy)]
    RecallSettings {
        /// Whether sessions are remembered. By default, from the first recall on.
        remember: Option<bool> = None,
        max_days: NonZeroU32 = positive(30),
        min_similarity: Share = UpTo(0.55),
        half_life_days: UpTo<3650> = UpTo(7.0),
        results: NonZeroU32 = positive(5),
        /// Unless a request says how many.
        tokens: u32 = 1500,
        memories: NonZeroU32 = positive(100_000),
    }
}

section! {
    /// Confidence is the chance that a lesson helps.
    #[derive(Copy)]
    LessonSettings {
        first_confidence: Share = UpTo(0.3),
        floor: Share = UpTo(0.05),
        proven: Share = UpTo(0.98),
        /// In each arm, before confidence moves.
        min_sessions: NonZeroU32 = positive(30),
    }
}

impl LessonSettings {
    pub(crate) fn check(&self) -> Result<(), String> {
        let is_ordered = self.floor.0 < self.first_confidence.0 && self.first_confidence.0 < self.proven.0;
        is_ordered.then_some(()).ok_or_else(|| "lessons.first_confidence must lie between `floor` and `proven`".into())
    }
}

section! {
    #[derive(Copy)]
    EvaluatorSettings {
        /// Under this, model-labelled scores count in no decision.
        min_auc: Share = UpTo(0.7),
    }
}
