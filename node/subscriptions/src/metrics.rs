use firn_metrics::{Counter, Gauge, GaugeSet, Registry};

/// One shard's cells.
pub(crate) struct Metrics {
    pub subscriptions: Gauge,
    pub consumers: Gauge,
    pub producers: Gauge,
    pub memory_bytes: Gauge,
    pub dealt: Counter,
    pub acknowledged: Counter,
    pub redelivered: Counter,
    pub expired: Counter,
    pub refusals: Counter,
    pub backlog: GaugeSet,
    pub backlog_age: GaugeSet,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let (gauge, counter) =
            (|name, help| registry.gauge(name, help, &[]), |name, help| registry.counter(name, help, &[]));
        Self {
            subscriptions: gauge("firn_subscriptions", "Subscriptions, one for each partition, readers included."),
            consumers: gauge("firn_subscription_consumers", "Consumers attached to subscriptions."),
            producers: gauge("firn_pulsar_producers", "Pulsar producers that are attached or waiting."),
            memory_bytes: gauge("firn_subscription_memory_bytes", "Memory that subscriptions are charged for."),
            dealt: counter("firn_subscription_delivered_messages_total", "Messages dealt to consumers."),
            acknowledged: counter(
                "firn_subscription_acknowledged_messages_total",
                "Messages acknowledged by consumers.",
            ),
            redelivered: counter("firn_subscription_redelivered_messages_total", "Messages that consumers sent back."),
            expired: counter(
                "firn_subscription_expired_messages_total",
                "Messages skipped by a time to live or a quota.",
            ),
            refusals: counter(
                "firn_subscription_memory_refusals_total",
                "Subscriptions, consumers and producers that were refused memory.",
            ),
            backlog: registry.gauge_set(
                "firn_subscription_backlog_messages",
                "Messages that are not acknowledged, by `topic`, `partition` and `subscription`.",
            ),
            backlog_age: registry.gauge_set(
                "firn_subscription_backlog_age_seconds",
                "Time since the oldest unacknowledged message was appended, by `topic`, `partition` and `subscription`.",
            ),
        }
    }
}
