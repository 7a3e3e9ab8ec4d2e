//! Drafts a lesson from what sessions added to a call, or did just before it, to get it past one error.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rrsi_model::text::{one_line, value_text};
use serde::Deserialize;
use serde_json::Value;

use super::{Lesson, LessonKind, LessonScope, MAX_SOURCES};

/// Fields in which a model explains its call, in other words each time.
const REMARKS: [&str; 5] = ["description", "explanation", "reason", "reasoning", "thought"];
/// A remedy must be that of this share of the sessions which found any.
const MIN_SHARE: f64 = 0.25;
/// Some call comes before any other, so it takes more to blame one.
const MIN_PRIOR_SHARE: f64 = 0.5;
const MAX_REMEDIES: usize = 2;
const MAX_TASKS: usize = 8;
const EXAMPLE_CHARACTERS: usize = 200;

/// A failed call, and the later one that worked: one row of `corrections`.
#[derive(Clone, Debug, Deserialize)]
pub struct Correction {
    pub session_id: String,
    pub agent: String,
    pub tenant: Option<String>,
    pub task: Option<String>,
    pub tool: String,
    pub error_signature: Option<String>,
    pub failed_input: String,
    pub corrected_input: String,
    pub prior_tool: Option<String>,
    pub prior_input: Option<String>,
}

/// The fields of a JSON object, or else the text as one field with no name.
fn fields_of(input: &str) -> Vec<(String, String)> {
    match serde_json::from_str(input) {
        Ok(Value::Object(fields)) => {
            let meant = fields.into_iter().filter(|(name, _)| !REMARKS.contains(&name.as_str()));
            meant.map(|(name, value)| (name, value_text(&value))).collect()
        }
        _ => vec![(String::new(), input.to_owned())],
    }
}

fn words_of(input: &str) -> BTreeSet<String> {
    let fields = fields_of(input);
    let words = fields.iter().flat_map(|(name, value)| value.split_whitespace().chain([name.as_str()]));
    words.filter(|word| word.contains(char::is_alphanumeric)).map(str::to_owned).collect()
}

/// The share of the first input's words that the second has. `None` if they say the same.
pub fn kept_share(first: &str, second: &str) -> Option<f64> {
    let first = words_of(first);
    let second = words_of(second);
    (first != second && !first.is_empty()).then(|| first.intersection(&second).count() as f64 / first.len() as f64)
}

fn shown(input: &str) -> String {
    let text = match &fields_of(input)[..] {
        [(_, only)] => only.clone(),
        several => Vec::from_iter(several.iter().map(|(name, value)| format!("{name}: {value}"))).join(", "),
    };
    one_line(&text, EXAMPLE_CHARACTERS)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    Changed,
    Prepared,
}

impl Correction {
    fn shown_for(&self, way: Way) -> String {
        shown(if way == Way::Changed { &self.corrected_input } else { self.prior_input.as_deref().unwrap_or_default() })
    }

    /// A long call before it is work on the task, and no step that others could take.
    fn words_for(&self, way: Way) -> BTreeSet<String> {
        let prior = self.shown_for(way);
        match &self.prior_tool {
            _ if way == Way::Changed => words_of(&self.corrected_input),
            Some(_) if prior.chars().count() > EXAMPLE_CHARACTERS => BTreeSet::new(),
            Some(tool) if *tool == self.tool => words_of(self.prior_input.as_deref().unwrap_or_default()),
            other => other.iter().cloned().collect(),
        }
    }
}

struct Remedy<'c> {
    way: Way,
    /// The shortest.
    example: &'c Correction,
    sessions: BTreeSet<&'c str>,
}

impl Remedy<'_> {
    fn advice(&self) -> String {
        let Correction { failed_input, prior_tool, .. } = self.example;
        let text = self.example.shown_for(self.way);
        let tool = one_line(prior_tool.as_deref().unwrap_or_default(), 80);
        match self.way {
            Way::Changed => format!("Use `{text}` in place of `{}`.", shown(failed_input)),
            Way::Prepared if text.is_empty() => format!("Call {tool} first."),
            Way::Prepared => format!("Call {tool} first, with something like `{text}`."),
        }
    }
}

/// By the word that most of these sessions brought in, and that the failed calls lack. `sessions` is how many found any way.
fn commonest_remedy<'c>(
    corrections: &[&'c Correction],
    in_vain: &BTreeSet<String>,
    sessions: usize,
) -> Option<Remedy<'c>> {
    let mut by_word: BTreeMap<(Way, String), Vec<&Correction>> = BTreeMap::new();
    for (correction, way) in corrections.iter().flat_map(|one| [(one, Way::Changed), (one, Way::Prepared)]) {
        for word in correction.words_for(way).into_iter().filter(|word| !in_vain.contains(word)) {
            by_word.entry((way, word)).or_default().push(correction);
        }
    }
    let remedies = by_word.into_iter().filter_map(|((way, word), with_it)| {
        let example = with_it.iter().min_by_key(|one| (one.shown_for(way).len(), &one.session_id))?;
        let remedy = Remedy { way, example, sessions: with_it.iter().map(|one| one.session_id.as_str()).collect() };
        let share = if way == Way::Changed { MIN_SHARE } else { MIN_PRIOR_SHARE };
        (remedy.sessions.len() as f64 >= share * sessions as f64).then_some((remedy, word))
    });
    Some(remedies.min_by_key(|(remedy, word)| (Reverse(remedy.sessions.len()), remedy.way, Reverse(word.len())))?.0)
}

/// The corrections are of one agent, tenant, tool and error. `None` unless enough sessions did the same.
pub fn draft(corrections: &[&Correction], min_sessions: usize) -> Option<Lesson> {
    let failed = Vec::from_iter(corrections.iter().map(|one| words_of(&one.failed_input)));
    // A word that one odd failed call had can still be the remedy.
    let is_common = |word: &&String| 4 * failed.iter().filter(|words| words.contains(*word)).count() >= failed.len();
    let in_vain = failed.iter().flatten().filter(is_common).cloned().collect();
    let sessions = BTreeSet::from_iter(corrections.iter().map(|one| &one.session_id)).len();

    let mut remedies = Vec::new();
    let mut unexplained = corrections.to_vec();
    while remedies.len() < MAX_REMEDIES
        && let Some(remedy) = commonest_remedy(&unexplained, &in_vain, sessions)
        && remedy.sessions.len() >= min_sessions
    {
        unexplained.retain(|one| !remedy.sessions.contains(one.session_id.as_str()));
        remedies.push(remedy);
    }
    let Remedy { way, example, .. } = remedies.first()?;
    let origin = [example.tool.clone(), example.error_signature.clone()?];
    let tool = one_line(&origin[0], 80);
    let error = one_line(&origin[1], EXAMPLE_CHARACTERS);
    let before = shown(&example.failed_input);
    let is_step = *way == Way::Prepared || shown(&example.corrected_input).ends_with(&before);
    Some(Lesson {
        agent: example.agent.clone(),
        scope: LessonScope { tenant: example.tenant.clone(), capability: None },
        kind: if is_step { LessonKind::WorkflowStep } else { LessonKind::Rule },
        when: format!("Calling {tool} with something like `{before}`, which fails with: {error}"),
        action: Vec::from_iter(remedies.iter().map(Remedy::advice)).join(" Or: "),
        verification: format!("{tool} no longer fails with: {error}"),
        sources: remedies
            .iter()
            .flat_map(|remedy| &remedy.sessions)
            .take(MAX_SOURCES)
            .map(|id| (*id).to_owned())
            .collect(),
        origin: Some(origin),
        tasks: BTreeSet::from_iter(corrections.iter().filter_map(|one| one.task.clone()))
            .into_iter()
            .take(MAX_TASKS)
            .collect(),
    })
}
