//! Weighs the lines of a text output: is it an error, and which line says what went wrong?

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::Failure;
use super::lines::{self, Shape, compile};
use super::tool::Call;

/// Errors come at the start or the end, so the middle of a longer output is not read.
const EDGE_BYTES: usize = 16 << 10;
/// A refusal in plain words is short; a longer text that opens like one is an article.
const MAX_REFUSAL_BYTES: usize = 600;
/// A harness puts its own lines among this many at either end.
const FRAME_LINES: usize = 4;

pub fn examine<'a>(output: &'a str, call: Call<'_>) -> Option<Failure<'a>> {
    match without_colour(output) {
        Cow::Borrowed(output) => weigh(output, call),
        Cow::Owned(plain) => weigh(plain.trim_ascii(), call).map(Failure::into_owned),
    }
}

impl Failure<'_> {
    pub(super) fn into_owned(self) -> Failure<'static> {
        Failure { line: self.line.into_owned().into(), timed_out: self.timed_out }
    }
}

#[derive(Clone, Copy)]
struct Marked<'a> {
    shape: Shape,
    line: &'a str,
    number: usize,
}

fn weigh<'a>(output: &'a str, call: Call<'_>) -> Option<Failure<'a>> {
    let mut opening = None;
    let mut marks = Vec::new();
    let mut count = 0;
    for (number, line) in own_lines(output).enumerate() {
        let shape = lines::shape_of(line);
        if shape != Some(Shape::Harmless) {
            opening = opening.or_else(|| (!is_frame(line)).then_some(line));
            marks.extend(shape.map(|shape| Marked { shape, line, number }));
        }
        count += 1;
    }
    let opening = opening?;
    let is_short = output.len() <= MAX_REFUSAL_BYTES;
    let opens_badly = lines::opens_an_error(opening)
        || (is_short && (lines::opens_a_refusal(opening) || call.ran_the_speaker_of(opening)));
    if marks.is_empty() && !opens_badly {
        return None;
    }

    let at_edge = |mark: &&Marked<'_>| mark.number < FRAME_LINES || mark.number + FRAME_LINES >= count;
    let framed = |shape| marks.iter().filter(at_edge).find(|mark| mark.shape == shape);
    if let Some(killed) = framed(Shape::Killed) {
        return Some(Failure::new(killed.line));
    }
    let failed_exit = framed(Shape::FailedExit);
    if failed_exit.is_none() && framed(Shape::CleanExit).is_some() {
        return None;
    }
    let is_error = |mark: &&Marked<'_>| !matches!(mark.shape, Shape::CleanExit | Shape::PassingSummary);
    let failed = failed_exit.is_some()
        || match call.only_shows() {
            true => {
                let own = |mark: &Marked<'_>| mark.line == opening || mark.shape == Shape::Refusal && at_edge(&mark);
                opens_badly || marks.iter().filter(is_error).any(own)
            }
            false => {
                // Passing tests log the errors that they provoke; a failing run stays failed.
                let passed = marks.iter().rposition(|mark| mark.shape == Shape::PassingSummary);
                let standing = &marks[passed.unwrap_or(0)..];
                (opens_badly && passed.is_none())
                    || standing.iter().any(|mark| is_error(&mark))
                    || marks.iter().any(|mark| mark.shape == Shape::FailingSummary)
            }
        };
    failed.then(|| {
        let mut failure = Failure::new(error_line(output, &marks, opens_badly.then_some(opening)));
        failure.timed_out |= failed_exit.is_some_and(|exit| lines::says_timed_out(exit.line));
        failure
    })
}

/// The line that names the cause, not a banner above it or a summary below it.
fn error_line<'a>(output: &'a str, marks: &[Marked<'a>], opening: Option<&'a str>) -> Cow<'a, str> {
    let of = |shapes: &'static [Shape]| marks.iter().filter(|mark| shapes.contains(&mark.shape)).map(|mark| mark.line);
    let is_banner = |line: &&str| is_bare_heading(line) || lines::shape_of(line).is_some_and(is_summary);
    // Python ends on the exception that escaped; other languages start with it.
    let exception = match of(&[Shape::Banner]).next() {
        Some(_) => of(&[Shape::Exception]).next_back(),
        None => of(&[Shape::Exception]).next(),
    };
    let after_banner = || {
        let banner = of(&[Shape::Banner]).next().filter(|banner| !banner.starts_with("Traceback"))?;
        own_lines(output).skip_while(|line| *line != banner).nth(1)
    };
    // The last line of a traceback, whatever the exception is called.
    let end_of_traceback = || {
        let frames = own_lines(output).skip_while(|line| !line.starts_with("Traceback")).skip(1);
        frames.into_iter().find(|line| !line.starts_with([' ', '\t']))
    };
    let has_traceback = of(&[Shape::Banner]).next().is_some();
    let line = (opening.filter(|line| !(is_banner(line) || (has_traceback && exception.is_some()))))
        .or(exception)
        .or_else(end_of_traceback)
        .or_else(|| of(&[Shape::Refusal, Shape::Diagnostic]).next())
        .or_else(after_banner)
        .or_else(|| of(&[Shape::FailedTest]).next())
        .or_else(|| of(&[Shape::FailingSummary]).next_back());
    line.map_or_else(|| opening_line(output), |line| tidy(line).into())
}

fn is_summary(shape: Shape) -> bool {
    matches!(shape, Shape::Banner | Shape::FailedExit | Shape::CleanExit)
}

/// The first line that says something, or else the first line.
pub fn opening_line(output: &str) -> Cow<'_, str> {
    let plain = without_colour(output);
    let says_something =
        |line: &&str| !is_frame(line) && !is_bare_heading(line) && !lines::shape_of(line).is_some_and(is_summary);
    let line = own_lines(&plain).find(says_something).or_else(|| own_lines(&plain).next());
    tidy(line.unwrap_or_default()).to_owned().into()
}

pub fn closing_line(output: &str) -> Cow<'_, str> {
    without_colour(output.trim_end().rsplit('\n').next().unwrap_or_default())
}

/// The non-blank lines near either end, less fenced code inside prose, which is quoted.
fn own_lines(output: &str) -> impl Iterator<Item = &str> {
    let (head, tail) = if output.len() > 2 * EDGE_BYTES {
        let tail = &output[output.ceil_char_boundary(output.len() - EDGE_BYTES)..];
        (&output[..output.floor_char_boundary(EDGE_BYTES)], tail.split_once('\n').map_or("", |(_, whole)| whole))
    } else {
        (output, "")
    };
    let mut in_prose = false;
    let mut quoting = false;
    split_lines(head).chain(split_lines(tail)).map(str::trim_ascii_end).filter(move |line| {
        if line.starts_with("```") {
            quoting = in_prose && !quoting;
            return false;
        }
        in_prose |= matches!(line.as_bytes(), [b'#', b' ' | b'#', ..] | [.., b'.']);
        !quoting && !line.is_empty()
    })
}

fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

/// A line that a harness wraps around the output, or a rule of dashes.
fn is_frame(line: &str) -> bool {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"(?i-u)^(</?(output|stdout|stderr|result)>|(observation|output|stdout|stderr|result):|[-=*_#~ ]+)$")
    });
    (line.ends_with([':', '>']) || !line.as_bytes()[0].is_ascii_alphanumeric()) && FRAME.is_match(line)
}

/// "Error:" alone, say, with the message on the next line.
fn is_bare_heading(line: &str) -> bool {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r"(?ix) ^[[:punct:]]*(tool_use_)?(error|exception|failed|failure)[[:punct:]]*$ | ^[a-z\ ]*(error|exception|failed)[a-z\ ]*:$
            | ^===.*===$",
        )
    });
    HEADING.is_match(line)
}

fn tidy(line: &str) -> &str {
    let line = ["<tool_use_error>", "<error>", "E   "].iter().fold(line, |line, tag| line.trim_start_matches(tag));
    ["</tool_use_error>", "</error>"].iter().fold(line, |line, tag| line.trim_end_matches(tag)).trim_matches([' ', '='])
}

fn without_colour(output: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| compile(r"\x1b\[[0-9;?]*[a-zA-Z]"));
    if memchr::memchr(0x1b, output.as_bytes()).is_some() { ESCAPE.replace_all(output, "") } else { output.into() }
}
