//! How a model call failed, from its provider's words.

use std::sync::LazyLock;

use regex::bytes::RegexSet;
use rrsi_model::record::ErrorKind;

/// The first that matches wins. Words come before status codes, since one code covers several causes: a full context and
/// a refusal are both 400, and an account with no credit is a 429 that no retry mends.
const WORDINGS: [(ErrorKind, &str); 13] = [
    (ErrorKind::Auth, r"insufficient.?(quota|credit|balance|funds)|credit balance"),
    (
        ErrorKind::ContextLength,
        r"context.?(length|window|size|limit)|maximum context|(prompt|input|request) (is )?too long|input token count.*exceeds|reduce the length",
    ),
    (
        ErrorKind::ContentFilter,
        r"content.?(filter|policy|management)|responsible.?ai|safety|guardrail|prohibited.?content|flagged",
    ),
    (
        ErrorKind::RateLimit,
        r"rate.?limit|too many (requests|tokens)|throttl|resource.?(has been )?exhausted|quota|per min",
    ),
    (
        ErrorKind::Overloaded,
        r"overload|(at|over|insufficient|no) capacity|high demand|service.?unavailable|is busy|model.?not.?ready",
    ),
    (
        ErrorKind::Auth,
        r"authenticat|unauthori[sz]ed|api.?key|permission.?(denied|error)|access.?denied|forbidden|expired.?token",
    ),
    (ErrorKind::RateLimit, r"\b429\b"),
    (ErrorKind::Overloaded, r"\b(503|529)\b"),
    (ErrorKind::Auth, r"\b40[123]\b"),
    (
        ErrorKind::BadRequest,
        r"bad.?request|invalid.?(request|argument)|validation.?(error|exception)|not.?found|unprocessable|does not exist",
    ),
    (
        ErrorKind::Server,
        r"internal.?(server|error)|server.?error|server had an error|bad gateway|connection|\bapi_error",
    ),
    (ErrorKind::BadRequest, r"\b4(0[0459]|1[35]|22)\b"),
    (ErrorKind::Server, r"\b5[0-2][0-9]\b"),
];

static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(WORDINGS.map(|(_, pattern)| format!("(?i-u){pattern}"))).expect("built-in patterns are valid")
});

/// The cause is named early. A request that an error echoes could say anything.
const EXAMINED_BYTES: usize = 600;

pub fn error_kind(error: &str) -> ErrorKind {
    let opening = &error.as_bytes()[..error.len().min(EXAMINED_BYTES)];
    PATTERNS.matches(opening).iter().next().map_or(ErrorKind::Other, |first| WORDINGS[first].0)
}

fn is_among(reason: &str, names: &[&str]) -> bool {
    // Some SDKs print an enum as `FinishReason.MAX_TOKENS`.
    let name = reason.rsplit('.').next().unwrap_or(reason);
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether a finish reason says that the answer was cut at a token limit.
pub fn is_truncation(reason: &str) -> bool {
    is_among(reason, &["length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"])
}

/// The failure that a finish reason reports, though the request itself succeeded.
pub fn error_in_finish(reason: &str) -> Option<ErrorKind> {
    let filters = [
        "content_filter",
        "content-filter",
        "content_filtered",
        "safety",
        "prohibited_content",
        "blocklist",
        "refusal",
        "guardrail_intervened",
    ];
    if is_among(reason, &filters) {
        Some(ErrorKind::ContentFilter)
    } else {
        is_among(reason, &["error", "malformed_function_call"]).then_some(ErrorKind::Other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_told_by_its_words_before_its_status() {
        for (error, kind) in [
            ("429 rate limit reached", "rate_limit"),
            ("ModelHTTPError: status_code: 429, model_name: m", "rate_limit"),
            ("ThrottlingException: Too many tokens, please wait", "rate_limit"),
            ("429 RESOURCE_EXHAUSTED", "rate_limit"),
            ("RateLimitError: Error code: 429 - {'type': 'insufficient_quota'}", "auth"),
            ("Error code: 529 - {'type': 'overloaded_error'}", "overloaded"),
            ("503", "overloaded"),
            ("BadRequestError: 400 maximum context length is 8192 tokens, you sent 9429", "context_length"),
            ("invalid_request_error: prompt is too long: 200429 tokens", "context_length"),
            ("400 {'code': 'content_filter'}", "content_filter"),
            ("AuthenticationError: Incorrect API key", "auth"),
            ("HTTP 403", "auth"),
            ("400 temperature must be under 2", "bad_request"),
            ("NotFoundError: no such model", "bad_request"),
            ("500 the server had an error", "server"),
            ("APIConnectionError: Connection error.", "server"),
            ("it failed after 4290 tokens", "other"),
        ] {
            assert_eq!(error_kind(error).name(), kind, "{error}");
        }
    }
}
