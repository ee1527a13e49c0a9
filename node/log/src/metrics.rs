use firn_metrics::{Counter, Gauge, Latency, Registry};

pub(crate) struct LogMetrics {
    pub commit_latency: Latency,
    pub journal_bytes: Counter,
    pub checkpoint_latency: Latency,
    pub segment_bytes: Counter,
    pub disk_read_bytes: Counter,
    pub tail_cache_bytes: Gauge,
    pub tail_cache_capacity_bytes: Gauge,
    pub unwritten_bytes: Gauge,
    pub disk_free_bytes: Gauge,
    pub disk_total_bytes: Gauge,
    pub disk_full: Gauge,
}

impl LogMetrics {
    pub fn new(registry: &Registry) -> Self {
        let counter = |name, help| registry.counter(name, help, &[]);
        let gauge = |name, help| registry.gauge(name, help, &[]);
        let latency = |name, help| registry.latency(name, help, &[]);
        Self {
            commit_latency: latency("firn_journal_commit_latency_seconds", "Time of one durable journal write."),
            journal_bytes: counter("firn_journal_written_bytes_total", "Bytes committed to journals, with padding."),
            checkpoint_latency: latency("firn_checkpoint_latency_seconds", "Time of one checkpoint."),
            segment_bytes: counter("firn_segment_written_bytes_total", "Bytes written to segment files."),
            disk_read_bytes: counter("firn_segment_read_bytes_total", "Bytes read from segment files for readers."),
            tail_cache_bytes: gauge("firn_tail_cache_bytes", "Memory that the tail caches hold."),
            tail_cache_capacity_bytes: gauge("firn_tail_cache_capacity_bytes", "Memory that the tail caches may hold."),
            unwritten_bytes: gauge(
                "firn_unwritten_bytes",
                "Memory of records that are journaled but in no segment yet.",
            ),
            disk_free_bytes: registry.max_gauge("firn_disk_free_bytes", "Free space under the data directory.", &[]),
            disk_total_bytes: registry.max_gauge(
                "firn_disk_capacity_bytes",
                "Used and free space of the filesystem, without what it keeps for root.",
                &[],
            ),
            disk_full: registry.max_gauge("firn_disk_full", "1 while appends are refused for lack of space.", &[]),
        }
    }
}
