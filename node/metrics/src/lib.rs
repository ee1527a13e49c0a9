//! Counters, gauges and latencies, exported as Prometheus text.
