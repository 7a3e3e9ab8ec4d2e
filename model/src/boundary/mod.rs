//! The behaviour boundary: which rule, if any, an answer breaks.
//!
//! All phrases of all rules are found in one pass, and a regular expression runs only on a
//! sentence that holds the text it must start with. So the time hardly grows with the rules.

mod text;

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use regex::Regex;
use regex_syntax::hir::literal::Extractor;

pub use self::text::plain_form;
use self::text::{Answer, lower_case};
use crate::config::{BoundaryRule, BoundarySettings};

#[derive(Clone, Copy, Debug)]
enum Phrase {
    Forbidden { rule: usize },
    Allowed { rule: usize },
}

/// Finds many texts at once, and says what each stands for.
#[derive(Clone, Debug)]
struct Finder<Meaning> {
    automaton: AhoCorasick,
    meanings: Vec<Meaning>,
}

impl<Meaning: Copy> Finder<Meaning> {
    fn new(entries: Vec<(String, Meaning)>) -> Self {
        let (texts, meanings): (Vec<_>, _) = entries.into_iter().unzip();
        Self { automaton: AhoCorasick::new(texts).expect("a config file is too small to overflow it"), meanings }
    }

    fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (std::ops::Range<usize>, Meaning)> + 'a {
        self.automaton.find_overlapping_iter(text).map(|found| (found.range(), self.meanings[found.pattern()]))
    }
}

#[derive(Clone, Debug)]
pub struct Boundary {
    rules: Vec<BoundaryRule>,
    phrases: Finder<Phrase>,
    /// With the index of its rule.
    patterns: Vec<(Regex, usize)>,
    /// These two hold indexes of `patterns`.
    by_opening: Finder<usize>,
    with_any_opening: Vec<usize>,
}

impl Boundary {
    pub fn new(settings: &BoundarySettings) -> Self {
        let (mut phrases, mut patterns, mut by_opening, mut with_any_opening) = (vec![], vec![], vec![], vec![]);
        for (rule, declared) in settings.rules.iter().enumerate() {
            phrases.extend(declared.phrases.iter().map(|phrase| (plain_form(phrase), Phrase::Forbidden { rule })));
            phrases.extend(declared.unless.iter().map(|phrase| (plain_form(phrase), Phrase::Allowed { rule })));
            for pattern in &declared.patterns {
                match openings(&pattern.0) {
                    Some(openings) => by_opening.extend(openings.into_iter().map(|text| (text, patterns.len()))),
                    None => with_any_opening.push(patterns.len()),
                }
                patterns.push((pattern.0.clone(), rule));
            }
        }
        let (phrases, by_opening) = (Finder::new(phrases), Finder::new(by_opening));
        Self { rules: settings.rules.clone(), phrases, patterns, by_opening, with_any_opening }
    }

    /// The first rule, in the order of the config, that the text breaks.
    #[inline]
    pub fn broken_rule(&self, agent: &str, text: &str) -> Option<&BoundaryRule> {
        if self.rules.is_empty() {
            return None;
        }
        let answer = Answer::read(text);
        // Both hold a rule and a sentence.
        let (mut hits, mut excuses) = (self.pattern_hits(&answer), BTreeSet::new());
        for (range, phrase) in self.phrases.find(&answer.plain).filter(|(range, _)| answer.has_words_at(range.clone()))
        {
            match phrase {
                Phrase::Forbidden { rule } => hits.insert((rule, answer.sentence_at(range.start))),
                Phrase::Allowed { rule } => excuses.insert((rule, answer.sentence_at(range.start))),
            };
        }
        let applies = |rule: &&BoundaryRule| rule.agents.is_empty() || rule.agents.iter().any(|named| named == agent);
        hits.difference(&excuses).map(|(rule, _)| &self.rules[*rule]).find(applies)
    }

    fn pattern_hits(&self, answer: &Answer<'_>) -> BTreeSet<(usize, usize)> {
        let mut hits = BTreeSet::new();
        if self.patterns.is_empty() {
            return hits;
        }
        for (number, (sentence, _)) in answer.sentences.iter().enumerate().filter(|(_, (text, _))| !text.is_empty()) {
            let opened: BTreeSet<_> = self.by_opening.find(&lower_case(sentence)).map(|(_, index)| index).collect();
            let candidates = opened.iter().chain(&self.with_any_opening).map(|index| &self.patterns[*index]);
            hits.extend(candidates.filter(|(pattern, _)| pattern.is_match(sentence)).map(|(_, rule)| (*rule, number)));
        }
        hits
    }
}

/// In lower case, texts of which every match starts with one.
fn openings(pattern: &Regex) -> Option<BTreeSet<String>> {
    let prefixes = Extractor::new().extract(&regex_syntax::parse(pattern.as_str()).ok()?);
    let texts = prefixes.literals()?.iter().map(|literal| str::from_utf8(literal.as_bytes()).ok());
    texts.map(|text| text.filter(|text| !text.is_empty()).map(lower_case)).collect()
}

#[cfg(test)]
mod tests;
