//! A session's calls in order, as far as it takes to tell retries, loops and streaks.
//!
//! A failed call is recovered if a later attempt at it succeeded. For a tool, an attempt is a call of the same tool
//! with the same input. For a model it is any later model call, since a fallback to another model is a retry too.
//!
//! The newest calls are kept one by one, so they may arrive in any order. Older ones are folded into a [`Scan`], which
//! bounds a summary however long its session runs. A call that comes later than that counts as the oldest that is kept.

use std::num::{NonZeroU8, NonZeroU16};

use serde::{Deserialize, Serialize};

use super::{Ending, FailureId, FailureKind};
use crate::Label;
use crate::batch::{Batch, Row, TextDigest};
use crate::record::{FailureClass, LabelField, StepKind};

const KEPT_CALLS: usize = 128;
/// Failed calls that can still be recovered. Past this, the oldest no longer can.
const OPEN_FAILURES: usize = 64;
/// Of a tool's name. Its length must be one byte of UTF-8.
const NAME_BYTES: usize = 127;
const LOOP_REPEATS: u32 = 5;
const LONGEST_CYCLE: usize = 4;

/// A place in [`Trail::tools`], or one of these two.
type Callee = u8;
const MODEL: Callee = u8::MAX;
/// The span of an agent, which is a call only if it failed for a reason of its own.
const AGENT: Callee = u8::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Failure {
    Timeout,
    Error,
    Truncated,
    Blank,
}

/// A place in [`Trail::failures`], counted from one.
type KindPlace = NonZeroU8;

/// Calls are most of a session's memory, so they are not padded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C, packed(2))]
struct Call {
    step_id: i64,
    /// These two are those of its [`TextDigest`].
    request: u32,
    result: Option<NonZeroU16>,
    callee: Callee,
    failure: Option<Failure>,
    kind: Option<KindPlace>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trail {
    /// Each name after its length as one character, which takes far less memory than a list.
    tools: Label,
    /// Each kind of failed call that it has met, as far as there are places.
    failures: Vec<FailureId>,
    folded: Option<Box<Scan>>,
    /// By step, and within a step in the order of reading.
    calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The first of the cycle, by name.
    pub tool: Label,
    pub repeats: i64,
}

/// What a trail comes to. The attempts at one call are one call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attempts {
    pub recovered: i64,
    /// Apart from blank ones, whose tools are listed, one on a line.
    pub unrecovered: i64,
    pub blank_tools: String,
    pub longest_loop: Option<Loop>,
    /// Of each kind of failure that came in two or more tool calls in a row, the longest such run.
    pub streaks: Vec<(FailureId, u16)>,
    pub ending: Ending,
    /// Of the callee that was asked about.
    pub target: Counts,
}

/// Calls, and those of them that were not recovered, by how they failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub calls: i64,
    pub timeouts: i64,
    /// An answer that was cut short is one too.
    pub errors: i64,
    pub blanks: i64,
}

impl Trail {
    #[inline]
    pub(super) fn observe(&mut self, batch: &Batch, row: &Row) {
        let facts = &row.facts;
        let failure = match facts.failure_class {
            // A call that succeeded is no failure for being slow, or a longer limit would prove itself.
            FailureClass::Timeout if facts.errored => Some(Failure::Timeout),
            FailureClass::ToolError | FailureClass::ModelError => Some(Failure::Error),
            FailureClass::Truncated => Some(Failure::Truncated),
            FailureClass::EmptyOutput => Some(Failure::Blank),
            _ => None,
        };
        let callee = match (batch.label(row, LabelField::Tool), facts.kind) {
            (Some(tool), _) => self.callee_of(tool),
            (None, StepKind::Model) => MODEL,
            (None, _) if failure.is_some() => AGENT,
            (None, _) => return,
        };
        let TextDigest { request, result, .. } = row.digest;
        let kind = FailureKind::of(batch, row).and_then(|kind| self.place_of(kind.id()));
        self.calls.push(Call { step_id: facts.step_id.unwrap_or_default(), request, result, callee, failure, kind });
    }

    pub fn failures(&self) -> &[FailureId] {
        &self.failures
    }

    fn place_of(&mut self, failure: FailureId) -> Option<KindPlace> {
        let index = self.failures.iter().position(|known| *known == failure).unwrap_or(self.failures.len());
        let place = KindPlace::new(u8::try_from(index + 1).ok()?)?;
        if index == self.failures.len() {
            self.failures.push(failure);
        }
        Some(place)
    }

    fn failure_at(&self, place: KindPlace) -> FailureId {
        self.failures[usize::from(place.get()) - 1]
    }

    /// Tools past the last place share it. Their calls are still told apart by `request`.
    #[inline]
    fn callee_of(&mut self, tool: &str) -> Callee {
        let tool = clipped(tool);
        let mut place = 0;
        for known in self.tool_names() {
            if known == tool || place == AGENT - 1 {
                return place;
            }
            place += 1;
        }
        self.tools.push(char::from(tool.len() as u8));
        self.tools.push_str(tool);
        place
    }

    #[inline]
    fn tool_names(&self) -> impl Iterator<Item = &str> {
        let mut rest = self.tools.as_str();
        std::iter::from_fn(move || {
            let name;
            (name, rest) = rest.get(1..)?.split_at_checked(rest.as_bytes()[0].into())?;
            Some(name)
        })
    }

    #[inline]
    fn tool(&self, callee: Callee) -> Option<&str> {
        (callee < AGENT).then(|| self.tool_names().nth(callee.into()))?
    }

    /// `later` has not been folded.
    pub(super) fn merge(&mut self, later: &Self) {
        // Many sessions are held in memory, and most of them have had their last call.
        self.calls.reserve_exact(later.calls.len());
        for call in &later.calls {
            let callee = later.tool(call.callee).map_or(call.callee, |tool| self.callee_of(tool));
            let kind = call.kind.and_then(|place| self.place_of(later.failure_at(place)));
            self.calls.push(Call { callee, kind, ..*call });
        }
    }

    /// Puts the calls in order, and folds the oldest. It comes after merging, and before the trail is read or stored.
    pub fn settle(&mut self) {
        self.calls.sort_by_key(|call| call.step_id);
        if self.calls.len() > KEPT_CALLS {
            let scan = self.folded.get_or_insert_default();
            let oldest = self.calls.len() - KEPT_CALLS;
            self.calls.drain(..oldest).for_each(|call| scan.read(call));
            self.calls.shrink_to(2 * KEPT_CALLS);
        }
    }

    /// Nothing failed and nothing was repeated, so all that its [`Attempts`] would tell is the number of calls.
    pub fn is_uneventful(&self) -> bool {
        let mut recent = [None; LONGEST_CYCLE];
        let is_new = |call: &Call| {
            let Some(result) = call.result else { return true };
            let is_new = !recent.contains(&Some((call.request, result)));
            recent = [Some((call.request, result)), recent[0], recent[1], recent[2]];
            is_new
        };
        self.folded.is_none() && self.failures.is_empty() && self.calls.iter().all(is_new)
    }

    /// `target` is the tool whose calls are counted. With none, all calls are.
    pub fn attempts(&self, target: Option<&str>) -> Attempts {
        let mut scan = self.folded.as_deref().cloned().unwrap_or_default();
        self.calls.iter().for_each(|call| scan.read(*call));
        let ending = scan.ending();
        std::mem::take(&mut scan.open).into_iter().for_each(|call| scan.count(call));

        let mut attempts = Attempts { recovered: scan.recovered, ending, ..Attempts::default() };
        for (callee, counts) in &scan.counts {
            let tool = self.tool(*callee);
            attempts.unrecovered += counts.timeouts + counts.errors;
            if counts.blanks > 0 {
                attempts.blank_tools.extend([tool.and_then(|tool| tool.lines().next()).unwrap_or_default(), "\n"]);
            }
            if target.is_none() || target.map(clipped) == tool {
                attempts.target.calls += counts.calls;
                attempts.target.timeouts += counts.timeouts;
                attempts.target.errors += counts.errors;
                attempts.target.blanks += counts.blanks;
            }
        }
        attempts.streaks.extend(scan.streaks.iter().map(|(place, calls)| (self.failure_at(*place), *calls)));
        attempts.longest_loop = scan.longest_loop.map(|(repeats, cycle)| {
            let tools = cycle.iter().filter_map(|callee| self.tool(*callee));
            Loop { tool: tools.min().unwrap_or_default().into(), repeats: repeats.into() }
        });
        attempts
    }
}

#[inline]
fn clipped(tool: &str) -> &str {
    &tool[..tool.floor_char_boundary(NAME_BYTES)]
}

/// Reads calls in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Scan {
    /// The last attempt of each failed call that may yet be recovered.
    open: Vec<Call>,
    recovered: i64,
    /// Of the calls that are no longer open.
    counts: Vec<(Callee, Counts)>,
    last_step: i64,
    /// The calls of that step that succeeded.
    done_in_step: [Option<(Callee, u32)>; LONGEST_CYCLE],
    /// The last tool calls, newest first.
    recent: [Option<Call>; LONGEST_CYCLE],
    /// For each length of cycle, how many tool calls in a row have equalled the one that many before.
    matches: [u32; LONGEST_CYCLE],
    longest_loop: Option<(u32, [Callee; LONGEST_CYCLE])>,
    /// The last tool call was part of a loop.
    is_looping: bool,
    /// How many tool calls in a row have failed as the last one did.
    streak: u16,
    streaks: Vec<(KindPlace, u16)>,
}

impl Scan {
    #[inline]
    fn read(&mut self, call: Call) {
        let identity = (call.callee, call.request);
        if std::mem::replace(&mut self.last_step, call.step_id) != call.step_id {
            self.done_in_step = Default::default();
        }
        if call.callee < AGENT {
            self.look_for_streak(call);
            self.look_for_loop(call);
            // An agent that acts on a cut answer has not asked for it again.
            if let Some(cut) = self.open.iter().position(|open| open.failure == Some(Failure::Truncated)) {
                let cut = self.open.remove(cut);
                self.count(cut);
            }
        }
        let earlier = self.open.iter().position(|open| (open.callee, open.request) == identity);
        let earlier = earlier.map(|place| self.open.remove(place));
        match call.failure {
            None => {
                self.recovered += i64::from(earlier.is_some());
                self.done_in_step.rotate_right(1);
                self.done_in_step[0] = Some(identity);
                self.count(call);
            }
            // The attempts of one step may be read in any order.
            Some(_) if self.done_in_step.contains(&Some(identity)) => self.recovered += 1,
            Some(_) => self.open.push(call),
        }
        if self.open.len() > OPEN_FAILURES {
            let oldest = self.open.remove(0);
            self.count(oldest);
        }
    }

    #[inline]
    fn look_for_streak(&mut self, call: Call) {
        let repeated = call.kind.filter(|kind| self.recent[0].is_some_and(|last| last.kind == Some(*kind)));
        self.streak = if repeated.is_some() { self.streak.saturating_add(1) } else { 1 };
        let Some(kind) = repeated else { return };
        match self.streaks.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, longest)) => *longest = self.streak.max(*longest),
            None => self.streaks.push((kind, self.streak)),
        }
    }

    #[inline]
    fn look_for_loop(&mut self, call: Call) {
        let is_same =
            |earlier: &Call| call.result.is_some() && (earlier.request, earlier.result) == (call.request, call.result);
        for (matches, earlier) in self.matches.iter_mut().zip(&self.recent) {
            *matches = if earlier.as_ref().is_some_and(is_same) { matches.saturating_add(1) } else { 0 };
        }
        self.recent.rotate_right(1);
        self.recent[0] = Some(call);
        self.is_looping = false;
        for (length, matches) in
            (1..).zip(self.matches).filter(|(length, matches)| *matches >= (LOOP_REPEATS - 1) * length)
        {
            let repeats = matches / length + 1;
            self.is_looping = true;
            if self.longest_loop.is_none_or(|(longest, _)| repeats > longest) {
                let cycle = std::array::from_fn(|back| self.recent[back % length as usize].unwrap_or(call).callee);
                self.longest_loop = Some((repeats, cycle));
            }
        }
    }

    #[inline]
    fn count(&mut self, call: Call) {
        let place = self.counts.iter().position(|(callee, _)| *callee == call.callee).unwrap_or_else(|| {
            self.counts.push((call.callee, Counts::default()));
            self.counts.len() - 1
        });
        let counts = &mut self.counts[place].1;
        counts.calls += 1;
        match call.failure {
            Some(Failure::Timeout) => counts.timeouts += 1,
            Some(Failure::Error | Failure::Truncated) => counts.errors += 1,
            Some(Failure::Blank) => counts.blanks += 1,
            None => {}
        }
    }

    /// The span of an agent starts before its steps, so its failure is the session's end wherever it sorts.
    fn ending(&self) -> Ending {
        let last = self.open.iter().filter(|call| call.step_id == self.last_step || call.callee == AGENT);
        let of_calls =
            last.map(|call| if call.failure == Some(Failure::Blank) { Ending::Blank } else { Ending::Failure });
        of_calls.chain(self.is_looping.then_some(Ending::Loop)).max().unwrap_or_default()
    }
}
