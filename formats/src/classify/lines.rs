//! The shapes of the lines that programs print when they fail. `patterns.txt` spells them out.
//!
//! Every shape is anchored at the start of a line. That is what tells an error from a mention
//! of one: source listings, diffs, search hits and prose put something else there.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

pub fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("built-in patterns are valid")
}

/// What a line is. A line that has several shapes has the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Looks like an error, and is printed when all is well.
    Harmless,
    /// The harness says that the command exited with 0.
    CleanExit,
    /// The harness gave up on the command.
    Killed,
    /// The harness says that the command exited with something else.
    FailedExit,
    FailingSummary,
    PassingSummary,
    /// Announces an error that a later line names.
    Banner,
    Exception,
    /// The system, a shell or a utility could not do as asked.
    Refusal,
    /// A compiler, build tool or other program reports an error.
    Diagnostic,
    /// One test of a run failed.
    FailedTest,
}

impl Shape {
    const ALL: [Self; 11] = [
        Self::Harmless,
        Self::CleanExit,
        Self::Killed,
        Self::FailedExit,
        Self::FailingSummary,
        Self::PassingSummary,
        Self::Banner,
        Self::Exception,
        Self::Refusal,
        Self::Diagnostic,
        Self::FailedTest,
    ];

    fn pattern(self) -> &'static str {
        &SECTIONS[format!("{self:?}").as_str()]
    }
}

/// Each section of `patterns.txt` as one group.
static SECTIONS: LazyLock<BTreeMap<&str, String>> = LazyLock::new(|| {
    let mut sections = BTreeMap::new();
    for section in include_str!("patterns.txt").split("\n== ").skip(1) {
        let (heading, body) = section.split_once('\n').expect("a section has lines");
        let (name, flags) = heading.strip_suffix(", in any case").map_or((heading, ""), |name| (name, "i"));
        let body = body.replace("\n    ", "");
        let alternatives: Vec<_> = body.lines().filter(|line| !line.is_empty() && !line.starts_with("//")).collect();
        // ASCII classes keep the automaton small.
        let mut pattern = alternatives.join("|").replace(r"\s", "[[:space:]]").replace(r"\S", "[[:^space:]]");
        for (earlier, group) in &sections {
            pattern = pattern.replace(&format!("{{{earlier}}}"), String::as_str(group));
        }
        sections.insert(name, format!("(?{flags}:{pattern})"));
    }
    sections
});

/// A pattern that most steps meet. Threads that share a `Regex` queue for its working memory, so each has a copy.
macro_rules! is_match {
    ($pattern:expr, $text:expr) => {{
        static SHARED: LazyLock<Regex> = LazyLock::new(|| compile(&$pattern));
        thread_local!(static OWN: Regex = SHARED.clone());
        OWN.with(|own| own.is_match($text))
    }};
}

pub fn shape_of(line: &str) -> Option<Shape> {
    static EACH: LazyLock<[(Shape, Regex); Shape::ALL.len()]> =
        LazyLock::new(|| Shape::ALL.map(|shape| (shape, compile(&format!("^{}", shape.pattern())))));
    // One test that most lines fail within their first words.
    if !is_match!(format!("^(?:{})", Shape::ALL.map(Shape::pattern).join("|")), line) {
        return None;
    }
    EACH.iter().find(|(_, pattern)| pattern.is_match(line)).map(|(shape, _)| *shape)
}

/// Whether an output that opens with this line is an error message.
pub fn opens_an_error(line: &str) -> bool {
    is_match!(format!("^{}{}", SECTIONS["DECORATION"], SECTIONS["ErrorOpening"]), line)
}

/// Whether a short output that opens with this line is a refusal in plain words.
pub fn opens_a_refusal(line: &str) -> bool {
    is_match!(format!("^{}", SECTIONS["RefusalOpening"]), line)
}

pub fn says_timed_out(error_line: &str) -> bool {
    is_match!(SECTIONS["TimedOut"], error_line)
}
