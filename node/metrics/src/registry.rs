//! Where metrics are declared.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Counter, Gauge, GaugeSet, Latency, scrape};

/// Label names with their values.
pub type Labels = Vec<(&'static str, &'static str)>;

/// How the cells of a family are combined and exported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    /// A counter of milliseconds that is exported in seconds.
    Time,
    Gauge,
    MaxGauge,
    Latency,
}

/// Shows the Prometheus type.
impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Counter | Self::Time => "counter",
            Self::Gauge | Self::MaxGauge => "gauge",
            Self::Latency => "histogram",
        })
    }
}

/// A declared metric, for a reference page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Family {
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
    /// The labels of each series.
    pub labels: Vec<Labels>,
}

/// The cells of one series. Only the list that fits the family's kind is used.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cells {
    pub(crate) counters: Vec<Counter>,
    pub(crate) gauges: Vec<Gauge>,
    pub(crate) gauge_sets: Vec<GaugeSet>,
    pub(crate) latencies: Vec<Latency>,
}

#[derive(Clone, Debug)]
pub(crate) struct Declared {
    pub(crate) kind: Kind,
    pub(crate) help: &'static str,
    pub(crate) series: BTreeMap<Labels, Cells>,
}

pub(crate) type Declarations = BTreeMap<&'static str, Declared>;

/// All the metrics of a process. Clones share them.
///
/// Each call makes a fresh cell that lives as long as the registry, so declare metrics at start-up and keep the
/// handles. Names are given in full. Declaring one name with two kinds panics.
#[derive(Clone, Debug, Default)]
pub struct Registry(Arc<Mutex<Declarations>>);

impl Registry {
    /// A counter, whose name ends in `_total`.
    pub fn counter(&self, name: &'static str, help: &'static str, labels: &[(&'static str, &'static str)]) -> Counter {
        assert!(name.ends_with("_total"), "the name of counter {name} must end in _total");
        self.declare(name, Kind::Counter, help, labels, |cells| &mut cells.counters)
    }

    /// A counter that is given milliseconds and is exported in seconds. Its name ends in `_seconds_total`.
    pub fn time(&self, name: &'static str, help: &'static str, labels: &[(&'static str, &'static str)]) -> Counter {
        self.declare(name, Kind::Time, help, labels, |cells| &mut cells.counters)
    }

    /// A gauge that is exported as the sum of its cells.
    pub fn gauge(&self, name: &'static str, help: &'static str, labels: &[(&'static str, &'static str)]) -> Gauge {
        self.declare(name, Kind::Gauge, help, labels, |cells| &mut cells.gauges)
    }

    /// A gauge that is exported as the largest of its cells.
    pub fn max_gauge(&self, name: &'static str, help: &'static str, labels: &[(&'static str, &'static str)]) -> Gauge {
        self.declare(name, Kind::MaxGauge, help, labels, |cells| &mut cells.gauges)
    }

    /// Gauges whose labels are known only at run time.
    pub fn gauge_set(&self, name: &'static str, help: &'static str) -> GaugeSet {
        self.declare(name, Kind::Gauge, help, &[], |cells| &mut cells.gauge_sets)
    }

    /// A latency. `x_seconds` is exported as that histogram, and as the gauges `x_recent_seconds{percentile=…}`, which
    /// cover the last one to two minutes and are absent when nothing happened in that time.
    pub fn latency(&self, name: &'static str, help: &'static str, labels: &[(&'static str, &'static str)]) -> Latency {
        self.declare(name, Kind::Latency, help, labels, |cells| &mut cells.latencies)
    }

    /// Every metric as Prometheus text, to be served as [`CONTENT_TYPE`](crate::CONTENT_TYPE).
    pub fn encode(&self) -> String {
        let declarations = self.lock().clone();
        scrape::encode(declarations)
    }

    /// The sums of a counter's cells, for each value of one label.
    pub fn totals_by(&self, name: &str, label: &str) -> BTreeMap<&'static str, u64> {
        let mut totals = BTreeMap::new();
        for (labels, cells) in self.lock().get(name).into_iter().flat_map(|declared| &declared.series) {
            if let Some((_, value)) = labels.iter().find(|(key, _)| *key == label) {
                *totals.entry(*value).or_default() += cells.counters.iter().map(Counter::get).sum::<u64>();
            }
        }
        totals
    }

    /// What has been declared, in order of name.
    pub fn families(&self) -> Vec<Family> {
        let describe = |(name, declared): (&&'static str, &Declared)| Family {
            name,
            kind: declared.kind,
            help: declared.help,
            labels: declared.series.keys().cloned().collect(),
        };
        self.lock().iter().map(describe).collect()
    }

    fn declare<Cell: Clone + Default>(
        &self,
        name: &'static str,
        kind: Kind,
        help: &'static str,
        labels: &[(&'static str, &'static str)],
        list: fn(&mut Cells) -> &mut Vec<Cell>,
    ) -> Cell {
        let mut labels = labels.to_vec();
        labels.sort_unstable();
        let mut declarations = self.lock();
        let declared = declarations.entry(name).or_insert_with(|| Declared { kind, help, series: BTreeMap::new() });
        assert_eq!(declared.kind, kind, "{name} is declared with two kinds");
        let cell = Cell::default();
        list(declared.series.entry(labels).or_default()).push(cell.clone());
        cell
    }

    fn lock(&self) -> MutexGuard<'_, Declarations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn cells_of_one_series_are_combined_at_a_scrape() {
        let registry = Registry::default();
        for shard in [1, 2] {
            registry.counter("read_bytes_total", "Bytes read.", &[("source", "disk")]).add(shard as u64);
            registry.gauge("cache_bytes", "Bytes cached.", &[]).set(10 * shard);
            registry.max_gauge("lag_seconds", "Worst lag.", &[]).set(10 * shard);
        }
        registry.counter("read_bytes_total", "Bytes read.", &[("source", "bucket")]).increment();
        let expected = "# HELP cache_bytes Bytes cached.\n# TYPE cache_bytes gauge\ncache_bytes 30\n\
            # HELP lag_seconds Worst lag.\n# TYPE lag_seconds gauge\nlag_seconds 20\n\
            # HELP read_bytes_total Bytes read.\n# TYPE read_bytes_total counter\n\
            read_bytes_total{source=\"bucket\"} 1\nread_bytes_total{source=\"disk\"} 3\n";
        assert_eq!(registry.encode(), expected);

        let family = registry.families().pop().unwrap();
        assert_eq!((family.name, family.kind), ("read_bytes_total", Kind::Counter));
        assert_eq!(family.labels, [[("source", "bucket")], [("source", "disk")]]);
    }

    #[test]
    fn a_latency_is_exported_as_a_histogram_and_recent_percentiles() {
        let registry = Registry::default();
        for ms in [2, 500] {
            registry.latency("read_seconds", "Reads.", &[("source", "disk")]).record(Duration::from_millis(ms));
        }
        let text = registry.encode();
        for expected in [
            "# TYPE read_seconds histogram\n",
            "read_seconds_bucket{source=\"disk\",le=\"0.001\"} 0\n",
            "read_seconds_bucket{source=\"disk\",le=\"0.0025\"} 1\n",
            "read_seconds_bucket{source=\"disk\",le=\"+Inf\"} 2\n",
            "read_seconds_sum{source=\"disk\"} 0.502\n",
            "read_seconds_count{source=\"disk\"} 2\n",
            "# TYPE read_recent_seconds gauge\n",
            "read_recent_seconds{source=\"disk\",percentile=\"50\"} 0.0020",
            "read_recent_seconds{source=\"disk\",percentile=\"100\"} 0.50",
        ] {
            assert!(text.contains(expected), "{expected} is not in\n{text}");
        }
    }
}
