//! Combines the cells and writes them as Prometheus text.

use std::fmt;
use std::time::Instant;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;

use crate::latency::Merged;
use crate::registry::{Declarations, Declared};
use crate::{Counter, Gauge, Kind};

const PERCENTILES: [(&str, f64); 4] = [("50", 50.0), ("99", 99.0), ("99.9", 99.9), ("100", 100.0)];

pub(crate) fn encode(declarations: Declarations) -> String {
    let mut registry = prometheus_client::registry::Registry::default();
    registry.register_collector(Box::new(Scrape(declarations)));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
    text
}

#[derive(Debug)]
struct Scrape(Declarations);

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        self.0.iter().try_for_each(|(name, declared)| match declared.kind {
            Kind::Counter | Kind::Time => encode_counter(&mut encoder, name, declared),
            Kind::Gauge => encode_gauge(&mut encoder, name, declared, i64::saturating_add),
            Kind::MaxGauge => encode_gauge(&mut encoder, name, declared, i64::max),
            Kind::Latency => encode_latency(&mut encoder, name, declared),
        })
    }
}

fn encode_counter(encoder: &mut DescriptorEncoder, name: &str, declared: &Declared) -> fmt::Result {
    // The encoder puts the suffix back.
    let stem = name.strip_suffix("_total").unwrap_or(name);
    let mut family = encoder.encode_descriptor(stem, declared.help, None, MetricType::Counter)?;
    declared.series.iter().try_for_each(|(labels, cells)| {
        let total = cells.counters.iter().map(Counter::get).fold(0, u64::wrapping_add);
        let mut series = family.encode_family(labels)?;
        match declared.kind {
            Kind::Time => series.encode_counter::<NoLabelSet, _, u64>(&(total as f64 / 1000.0), None),
            _ => series.encode_counter::<NoLabelSet, _, u64>(&total, None),
        }
    })
}

fn encode_gauge(
    encoder: &mut DescriptorEncoder,
    name: &str,
    declared: &Declared,
    combine: fn(i64, i64) -> i64,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, declared.help, None, MetricType::Gauge)?;
    declared.series.iter().try_for_each(|(labels, cells)| {
        for set in &cells.gauge_sets {
            set.get().iter().try_for_each(|(labels, value)| family.encode_family(labels)?.encode_gauge(value))?;
        }
        let value = cells.gauges.iter().map(Gauge::get).reduce(combine);
        value.map_or(Ok(()), |value| family.encode_family(labels)?.encode_gauge(&value))
    })
}

fn encode_latency(encoder: &mut DescriptorEncoder, name: &str, declared: &Declared) -> fmt::Result {
    let now = Instant::now();
    let series: Vec<_> =
        declared.series.iter().map(|(labels, cells)| (labels, Merged::of(cells.latencies.iter(), now))).collect();

    let mut family = encoder.encode_descriptor(name, declared.help, None, MetricType::Histogram)?;
    for (labels, merged) in &series {
        let (sum, count, buckets) = (merged.sum_seconds(), merged.count(), merged.buckets());
        family.encode_family(*labels)?.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
    }

    // Prometheus keeps the label `quantile` for summaries.
    let recent_name = format!("{}_recent_seconds", name.strip_suffix("_seconds").unwrap_or(name));
    let help = format!("Percentiles of {name} over the last one to two minutes.");
    let mut family = encoder.encode_descriptor(&recent_name, &help, None, MetricType::Gauge)?;
    for (labels, merged) in &series {
        for (text, percentile) in PERCENTILES {
            if let Some(seconds) = merged.recent_seconds(percentile) {
                let labels = [labels.as_slice(), &[("percentile", text)]].concat();
                family.encode_family(&labels)?.encode_gauge(&seconds)?;
            }
        }
    }
    Ok(())
}
