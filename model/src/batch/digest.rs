//! What a summary needs to know of a step's texts. It is worked out as the step is decoded, while they are in the cache.

use std::num::NonZeroU16;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::record::Texts;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TextDigest {
    /// A hash that is equal for a tool call and its retries. 0 with no tool.
    pub request: u32,
    /// `None` unless both input and output are logged, since a loop cannot be told without them. A loop takes
    /// four matches in a row, so a short hash is enough.
    pub result: Option<NonZeroU16>,
    /// Its `final_output` is not blank.
    pub has_answer: bool,
}

impl TextDigest {
    #[inline(always)]
    pub fn of(text: &Texts<'_>) -> Self {
        let input = text.input.as_deref();
        let of_request = |tool: &str| xxh3_64_with_seed(input.unwrap_or_default().as_bytes(), xxh3_64(tool.as_bytes()));
        let of_result = |output: &str| NonZeroU16::new(xxh3_64(output.as_bytes()) as u16).unwrap_or(NonZeroU16::MAX);
        Self {
            request: text.tool.map_or(0, of_request) as u32,
            result: text.tool.and(input).and(text.output.as_deref()).map(of_result),
            has_answer: text.final_output.as_deref().is_some_and(|answer| !answer.trim_start().is_empty()),
        }
    }
}
