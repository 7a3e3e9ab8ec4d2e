//! The series of one scrape. They are read from the views and the journal each time, so nothing here lasts.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

/// Labels come from logs, and may be of any length.
const MAX_LABEL_CHARACTERS: usize = 128;

/// Each metric's name, help and series.
#[derive(Debug, Default)]
pub struct Page(Vec<(String, String, Family)>);

/// The series of one metric. Numbers with the same labels are added up.
#[derive(Debug)]
pub struct Family {
    kind: MetricType,
    series: BTreeMap<Vec<(String, String)>, Sample>,
}

#[derive(Debug, Default)]
struct Sample {
    /// Of a histogram, the sum.
    value: f64,
    /// Each upper bound, with the count above the bound before it.
    buckets: Vec<(f64, u64)>,
}

impl Page {
    pub fn gauge(&mut self, name: &str, help: &str) -> &mut Family {
        self.family(name, MetricType::Gauge, help)
    }

    /// It counts whole things, and its name gets the suffix `_total`.
    pub fn counter(&mut self, name: &str, help: &str) -> &mut Family {
        self.family(name, MetricType::Counter, help)
    }

    pub fn histogram(&mut self, name: &str, help: &str) -> &mut Family {
        self.family(name, MetricType::Histogram, help)
    }

    fn family(&mut self, name: &str, kind: MetricType, help: &str) -> &mut Family {
        &mut self.0.push_mut((name.into(), help.into(), Family { kind, series: BTreeMap::new() })).2
    }

    /// In Prometheus's text format.
    pub fn into_text(self) -> String {
        let mut registry = Registry::with_prefix("rrsi");
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
        text
    }
}

impl Collector for Page {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, help, family) in &self.0 {
            family.encode(encoder.encode_descriptor(name, help, None, family.kind)?)?;
        }
        Ok(())
    }
}

/// A long one ends in its hash, so two stay apart.
fn shortened(label: &str) -> String {
    match label.char_indices().nth(MAX_LABEL_CHARACTERS) {
        Some((end, _)) => format!("{}…{:016x}", &label[..end], xxhash_rust::xxh3::xxh3_64(label.as_bytes())),
        None => label.to_owned(),
    }
}

impl Family {
    pub fn add(&mut self, labels: &[(&str, &str)], value: f64) {
        self.sample(labels).value += value;
    }

    pub fn set_histogram(&mut self, labels: &[(&str, &str)], sum: f64, buckets: Vec<(f64, u64)>) {
        *self.sample(labels) = Sample { value: sum, buckets };
    }

    fn sample(&mut self, labels: &[(&str, &str)]) -> &mut Sample {
        self.series
            .entry(labels.iter().map(|(name, label)| ((*name).to_owned(), shortened(label))).collect())
            .or_default()
    }

    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let write = |encoder: &mut MetricEncoder<'_>, Sample { value, buckets }: &Sample| match self.kind {
            MetricType::Histogram => encoder.encode_histogram::<NoLabelSet>(
                *value,
                buckets.iter().map(|(_, count)| count).sum(),
                buckets,
                None,
            ),
            MetricType::Counter => encoder.encode_counter::<NoLabelSet, _, f64>(&(*value as u64), None),
            _ if value.fract() == 0.0 => encoder.encode_gauge(&(*value as i64)),
            _ => encoder.encode_gauge(value),
        };
        self.series.iter().try_for_each(|(labels, sample)| match labels.is_empty() {
            true => write(&mut encoder, sample),
            false => write(&mut encoder.encode_family(labels)?, sample),
        })
    }
}
