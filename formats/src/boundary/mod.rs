//! The behaviour boundary: which rule, if any, an answer breaks.
//!
//! All phrases of all rules are found in one pass, and a regular expression runs only on a
//! sentence that holds the text it must start or end with. So the time hardly grows with the rules.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use regex::Regex;
use regex_syntax::hir::literal::{ExtractKind, Extractor};
use rrsi_config::phrases::{NormalizedText, lower_case, plain_form};
use rrsi_config::{BoundaryRule, BoundarySettings};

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
struct Pattern {
    regex: Regex,
    rule: usize,
    /// If it is found by how it starts, these are how it can end.
    closings: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug)]
pub struct Boundary {
    rules: Vec<BoundaryRule>,
    phrases: Finder<Phrase>,
    patterns: Vec<Pattern>,
    /// These two hold indexes of `patterns`.
    by_edge: Finder<usize>,
    with_no_fixed_edge: Vec<usize>,
}

impl Boundary {
    pub fn new(settings: &BoundarySettings) -> Self {
        let mut phrases = vec![];
        let mut patterns = vec![];
        let mut by_edge = vec![];
        let mut with_no_fixed_edge = vec![];
        for (rule, declared) in settings.rules.iter().enumerate() {
            phrases.extend(declared.phrases.iter().map(|phrase| (plain_form(phrase), Phrase::Forbidden { rule })));
            phrases.extend(declared.unless.iter().map(|phrase| (plain_form(phrase), Phrase::Allowed { rule })));
            for pattern in &declared.patterns {
                let [openings, mut closings] =
                    [ExtractKind::Prefix, ExtractKind::Suffix].map(|edge| edges(&pattern.0, edge));
                match openings.or_else(|| closings.take()) {
                    Some(edges) => by_edge.extend(edges.into_iter().map(|text| (text, patterns.len()))),
                    None => with_no_fixed_edge.push(patterns.len()),
                }
                patterns.push(Pattern { regex: pattern.0.clone(), rule, closings });
            }
        }
        let phrases = Finder::new(phrases);
        let by_edge = Finder::new(by_edge);
        Self { rules: settings.rules.clone(), phrases, patterns, by_edge, with_no_fixed_edge }
    }

    /// The first rule, in the order of the config, that the text breaks.
    #[inline]
    pub fn broken_rule(&self, agent: &str, text: &str) -> Option<&BoundaryRule> {
        if self.rules.is_empty() {
            return None;
        }
        let answer = NormalizedText::read(text);
        // Both hold a rule and a sentence.
        let mut hits = self.pattern_hits(&answer);
        let mut excuses = Vec::new();
        for (range, phrase) in self.phrases.find(&answer.plain).filter(|(range, _)| answer.has_words_at(range.clone()))
        {
            match phrase {
                Phrase::Forbidden { rule } => hits.extend([(rule, answer.sentence_at(range.start))]),
                Phrase::Allowed { rule } => excuses.push((rule, answer.sentence_at(range.start))),
            }
        }
        for excused in &excuses {
            hits.remove(excused);
        }
        let applies = |rule: &&BoundaryRule| rule.covers(agent);
        hits.iter().map(|(rule, _)| &self.rules[*rule]).find(applies)
    }

    fn pattern_hits(&self, answer: &NormalizedText<'_>) -> BTreeSet<(usize, usize)> {
        let mut hits = BTreeSet::new();
        if self.patterns.is_empty() {
            return hits;
        }
        for (number, (sentence, _)) in answer.sentences.iter().enumerate().filter(|(_, (text, _))| !text.is_empty()) {
            let lower = lower_case(sentence);
            let found: BTreeSet<_> = self.by_edge.find(&lower).map(|(_, index)| index).collect();
            let can_close = |pattern: &&Pattern| {
                pattern.closings.as_ref().is_none_or(|texts| texts.iter().any(|text| lower.contains(text)))
            };
            let candidates =
                found.iter().chain(&self.with_no_fixed_edge).map(|index| &self.patterns[*index]).filter(can_close);
            hits.extend(
                candidates.filter(|pattern| pattern.regex.is_match(sentence)).map(|pattern| (pattern.rule, number)),
            );
        }
        hits
    }
}

/// In lower case, texts of which every match has one at this edge.
fn edges(pattern: &Regex, edge: ExtractKind) -> Option<BTreeSet<String>> {
    let literals = Extractor::new().kind(edge).extract(&regex_syntax::parse(pattern.as_str()).ok()?);
    let texts = literals.literals()?.iter().map(|literal| str::from_utf8(literal.as_bytes()).ok());
    texts.map(|text| text.filter(|text| !text.is_empty()).map(lower_case)).collect()
}

#[cfg(test)]
mod tests;
