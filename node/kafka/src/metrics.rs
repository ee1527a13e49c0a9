use firn_metrics::{Counter, Gauge, Registry};

use crate::apis::{APIS, Entry};
use crate::close::Close;

/// One shard's cells.
pub(crate) struct Metrics {
    pub connections: Gauge,
    pub fetch_sessions: Gauge,
    /// In the order of [`APIS`].
    pub requests: Vec<Counter>,
    pub memory_waits: Counter,
    closes: [Counter; Close::LABELS.len()],
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let requests = |api: &Entry| {
            let name = api.key.name().expect("an API that is served has a name");
            registry.counter("firn_kafka_requests_total", "Kafka requests started.", &[("api", name)])
        };
        let closes =
            |reason| registry.counter("firn_kafka_closes_total", "Kafka connections closed.", &[("reason", reason)]);
        let waits_help = "Times that a Kafka connection had to wait for memory.";
        Self {
            connections: registry.gauge("firn_kafka_connections", "Kafka connections that are open.", &[]),
            fetch_sessions: registry.gauge("firn_kafka_fetch_sessions", "Fetch sessions that are kept.", &[]),
            requests: APIS.iter().map(requests).collect(),
            memory_waits: registry.counter("firn_kafka_memory_waits_total", waits_help, &[]),
            closes: Close::LABELS.map(closes),
        }
    }

    pub fn count_close(&self, reason: &Close) {
        self.closes[reason.kind()].increment();
    }
}
