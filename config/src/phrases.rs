//! An answer as the boundary reads it: in sentences, and without what only changes its looks.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// A phrase still matches with one of these on its last word.
const ENDINGS: [&str; 6] = ["", "s", "es", "d", "ed", "ing"];

/// Han, kana and Thai are written with no spaces, so every character may start a word.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{e7f}' | '\u{2e80}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

fn is_in_word(character: char) -> bool {
    !is_unspaced(character) && (character.is_alphanumeric() || is_combining_mark(character))
}

/// Markdown emphasis, and characters that take no room.
fn is_unseen(character: char) -> bool {
    matches!(character, '*' | '`' | '~' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
}

/// Most characters are one of these, and need no table to be looked up.
fn has_one_form(character: char) -> bool {
    matches!(character, '\0'..='\x7f' | '\u{4e00}'..='\u{9fff}')
}

#[inline]
fn each_in_lower_case(character: char, mut take: impl FnMut(char)) {
    match character {
        _ if has_one_form(character) => take(character.to_ascii_lowercase()),
        'ς' => take('σ'),
        _ => character.to_lowercase().for_each(take),
    }
}

pub fn lower_case(text: &str) -> String {
    let mut lower = String::with_capacity(text.len());
    text.chars().for_each(|character| each_in_lower_case(character, |letter| lower.push(letter)));
    lower
}

/// Lower case and ordinary width, with one space between words and none beside a Han character.
pub fn plain_form(text: &str) -> String {
    let mut plain = Plain::default();
    plain.add(text);
    plain.text
}

#[derive(Default)]
struct Plain {
    text: String,
    owes_space: bool,
}

impl Plain {
    fn add(&mut self, text: &str) {
        self.text.reserve(text.len());
        for character in text.chars() {
            let mut add = |part| each_in_lower_case(part, |letter| self.push(letter));
            if has_one_form(character) { add(character) } else { decompose_compatible(character, add) }
        }
    }

    #[inline]
    fn push(&mut self, character: char) {
        if character.is_whitespace() || matches!(character, '_' | '-' | '‐') {
            self.owes_space = true;
        } else if !is_unseen(character) {
            let is_spaced = |last| !is_unspaced(last) && !is_unspaced(character);
            if std::mem::take(&mut self.owes_space) && self.text.chars().next_back().is_some_and(is_spaced) {
                self.text.push(' ');
            }
            self.text.push(if matches!(character, '‘' | '’') { '\'' } else { character });
        }
    }
}

pub struct NormalizedText<'t> {
    /// The whole answer in plain form, so that a phrase is found across a wrapped line.
    pub plain: String,
    /// Each as it was written, with where it ends in `plain`.
    pub sentences: Vec<(&'t str, usize)>,
}

impl<'t> NormalizedText<'t> {
    pub fn read(text: &'t str) -> Self {
        let mut plain = Plain::default();
        let mut sentences = Vec::new();
        let mut start = 0;
        let ends = text.char_indices().filter(|(at, character)| ends_sentence(text, *at, *character));
        for end in ends.map(|(at, character)| at + character.len_utf8()).chain([text.len()]) {
            let sentence = &text[std::mem::replace(&mut start, end)..end];
            plain.add(sentence);
            sentences.push((sentence.trim(), plain.text.len()));
        }
        Self { plain: plain.text, sentences }
    }

    /// The sentence that holds this byte of `plain`.
    pub fn sentence_at(&self, at: usize) -> usize {
        self.sentences.partition_point(|(_, end)| *end <= at)
    }

    /// Whether this part of `plain` is whole words, and not the middle of others.
    pub fn has_words_at(&self, Range { start, end }: Range<usize>) -> bool {
        let before = &self.plain[..start];
        let found = &self.plain[start..end];
        let after = &self.plain[end..];
        let ends_word = |ending: &&str| after.strip_prefix(ending).is_some_and(|rest| !rest.starts_with(is_in_word));
        let starts_well = !(before.ends_with(is_in_word) && found.starts_with(is_in_word));
        starts_well && (!found.ends_with(is_in_word) || ENDINGS.iter().any(ends_word))
    }
}

fn ends_sentence(text: &str, at: usize, character: char) -> bool {
    if character != '.' {
        return matches!(
            character,
            '!' | '?' | '\n' | '\r' | '。' | '！' | '？' | '．' | '｡' | '…' | '\u{2028}' | '\u{2029}'
        );
    }
    let mut before = text[..at].chars().rev();
    let mut after = text[at + 1..].chars();
    let last = before.next();
    let second_last = before.next();
    let next = after.next();
    let second_next = after.next();
    let is = |character: Option<char>, test: fn(&char) -> bool| character.as_ref().is_some_and(test);
    // 3.5 and example.com; then U.S., unless a new sentence seems to start.
    let is_inside =
        is(last, char::is_ascii_alphanumeric) && (is(next, char::is_ascii_digit) || is(next, char::is_ascii_lowercase));
    let is_initial = is(last, char::is_ascii_alphabetic)
        && (second_next == Some('.') || (second_last == Some('.') && is(second_next, char::is_ascii_lowercase)));
    !is_inside && !is_initial
}
