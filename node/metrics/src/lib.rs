//! Counters, gauges and latencies, exported as Prometheus text.
//!
//! Every declaration makes a cell of its own, so shards never write to one cache line; a scrape adds up the cells
//! that share a name and labels. This crate knows nothing of what is measured, nor of HTTP.

mod gauge_set;
mod latency;
mod limit;
mod number;
mod registry;
mod scrape;

pub use gauge_set::{GaugeSet, Series};
pub use latency::Latency;
pub use limit::{Counted, Limit};
pub use number::{Counter, Gauge};
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
pub use registry::{Family, Kind, Labels, Registry};
