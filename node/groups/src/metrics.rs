use firn_metrics::{Counter, Gauge, GaugeSet, Registry};

/// One shard's cells.
pub(crate) struct Metrics {
    pub groups: Gauge,
    pub members: Gauge,
    pub memory_bytes: Gauge,
    pub rebalances: Counter,
    pub commits: Counter,
    pub refusals: Counter,
    pub lag: GaugeSet,
    pub topic_lag: GaugeSet,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let (gauge, counter) =
            (|name, help| registry.gauge(name, help, &[]), |name, help| registry.counter(name, help, &[]));
        Self {
            groups: gauge("firn_groups", "Consumer groups, empty ones included."),
            members: gauge("firn_group_members", "Members of consumer groups."),
            memory_bytes: gauge("firn_group_memory_bytes", "Memory that groups and their offsets are charged for."),
            rebalances: counter("firn_group_rebalances_total", "New generations and epochs of groups."),
            commits: counter("firn_group_commits_total", "Offsets committed, one for each partition."),
            refusals: counter("firn_group_memory_refusals_total", "Times that a group was refused memory."),
            lag: registry.gauge_set("firn_group_lag_records", "Records after the committed offsets, by `group`."),
            topic_lag: registry.gauge_set(
                "firn_group_topic_lag_records",
                "Records after the committed offsets, by `group` and `topic`.",
            ),
        }
    }
}
