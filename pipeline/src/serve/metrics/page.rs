//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

/// Labels come from logs, and may be of any length.
const MAX_LABEL_CHARACTERS: usize = 128;

#[derive(Default)]
pub struct Page(pub String);

/// The series of one metric. Numbers with the same labels are added up.
pub struct Family<'p> {
    page: &'p mut Page,
    name: &'p str,
    series: BTreeMap<String, f64>,
}

impl Page {
    pub fn gauge<'p>(&'p mut self, name: &'p str, help: &str) -> Family<'p> {
        self.family(name, "gauge", help)
    }

    pub fn counter<'p>(&'p mut self, name: &'p str, help: &str) -> Family<'p> {
        self.family(name, "counter", help)
    }

    pub fn histogram<'p>(&'p mut self, name: &'p str, help: &str) -> Family<'p> {
        self.family(name, "histogram", help)
    }

    fn family<'p>(&'p mut self, name: &'p str, kind: &str, help: &str) -> Family<'p> {
        _ = writeln!(self.0, "# HELP rrsi_{name} {help}\n# TYPE rrsi_{name} {kind}");
        Family { page: self, name, series: BTreeMap::new() }
    }
}

/// A long one ends in its hash, so two stay apart.
fn escaped(label: &str) -> String {
    let short = match label.char_indices().nth(MAX_LABEL_CHARACTERS) {
        Some((end, _)) => &format!("{}…{:016x}", &label[..end], xxhash_rust::xxh3::xxh3_64(label.as_bytes())),
        None => label,
    };
    short.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

impl Family<'_> {
    pub fn add(&mut self, labels: &[(&str, &str)], value: f64) {
        self.add_part("", labels, value);
    }

    /// `suffix` says which part of a histogram it is.
    pub fn add_part(&mut self, suffix: &str, labels: &[(&str, &str)], value: f64) {
        let pairs = Vec::from_iter(labels.iter().map(|(name, label)| format!("{name}=\"{}\"", escaped(label))));
        let series = if pairs.is_empty() { suffix.into() } else { format!("{suffix}{{{}}}", pairs.join(",")) };
        match suffix {
            "" => *self.series.entry(series).or_default() += value,
            // Buckets must stay in their order.
            _ => _ = writeln!(self.page.0, "rrsi_{}{series} {value}", self.name),
        }
    }
}

impl Drop for Family<'_> {
    fn drop(&mut self) {
        self.series.iter().for_each(|(series, value)| _ = writeln!(self.page.0, "rrsi_{}{series} {value}", self.name));
    }
}
