use firn_metrics::{Counter, Gauge, Latency, Registry};

/// Where a read's bytes came from. A download counts as `Bucket` the first time it is served, prefetched or not.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Source {
    TailCache,
    Disk,
    ChunkCache,
    DiskCache,
    Bucket,
}

const SOURCE_NAMES: [&str; 5] = ["tail_cache", "disk", "chunk_cache", "disk_cache", "bucket"];

pub(crate) struct EngineMetrics {
    pub append_bytes: Counter,
    pub append_records: Counter,
    pub append_refusals: Counter,
    pub append_latency: Latency,
    pub read_bytes: [Counter; 5],
    pub read_latency: [Latency; 5],
    pub read_errors: Counter,
    pub offload_lag_bytes: Gauge,
    pub offload_lag_segments: Gauge,
    pub offload_lag_seconds: Gauge,
    pub offload_pending_seconds: Gauge,
    pub disk_pressure: Gauge,
    pub early_eviction_bytes: Counter,
    pub local_bytes: Gauge,
    pub remote_bytes: Gauge,
    pub partitions: Gauge,
    pub fenced_partitions: Gauge,
    pub deleted_topics: Gauge,
    pub compaction_passes: Counter,
    pub compaction_read_bytes: Counter,
    pub compaction_removed_bytes: Counter,
    pub compaction_errors: Counter,
    pub compaction_dirty_bytes: Gauge,
}

impl EngineMetrics {
    pub fn new(registry: &Registry) -> Self {
        let counter = |name, help| registry.counter(name, help, &[]);
        let gauge = |name, help| registry.gauge(name, help, &[]);
        gauge("firn_shards", "Shards that are running.").set(1);
        let stored =
            |tier| registry.gauge("firn_stored_bytes", "Size of the segments in each tier.", &[("tier", tier)]);
        let lag_age = "Time since the last append to the oldest segment that is due for offload.";
        Self {
            append_bytes: counter("firn_append_bytes_total", "Bytes of the record batches appended."),
            append_records: counter("firn_append_records_total", "Records appended."),
            append_refusals: counter("firn_append_refusals_total", "Record batches that the log refused."),
            append_latency: registry.latency(
                "firn_append_latency_seconds",
                "Time from a request's arrival at the owning shard until its records are durable.",
                &[],
            ),
            read_bytes: SOURCE_NAMES.map(|source| {
                let help = "Bytes of the record batches served. A download is `bucket` when it is first served.";
                registry.counter("firn_read_bytes_total", help, &[("source", source)])
            }),
            read_latency: SOURCE_NAMES.map(|source| {
                let help = "Time of a read that returned records, without the wait for new ones.";
                registry.latency("firn_read_latency_seconds", help, &[("source", source)])
            }),
            read_errors: counter("firn_read_errors_total", "Reads that met damage, or a failing disk or bucket."),
            offload_lag_bytes: gauge("firn_offload_lag_bytes", "Size of the segments that are due for offload."),
            offload_lag_segments: gauge("firn_offload_lag_segments", "Segments that are due for offload."),
            offload_lag_seconds: registry.max_gauge("firn_offload_lag_seconds", lag_age, &[]),
            offload_pending_seconds: registry.max_gauge(
                "firn_offload_pending_age_seconds",
                "Age of the oldest record of a tiered topic that is not in the bucket, due or not.",
                &[],
            ),
            disk_pressure: gauge("firn_disk_pressure", "1 while the disk is fuller than `disk.eviction.threshold`."),
            early_eviction_bytes: counter(
                "firn_disk_pressure_evicted_bytes_total",
                "Size of the segments that were evicted to make room.",
            ),
            compaction_passes: counter("firn_compaction_passes_total", "Passes of compaction that reached their end."),
            compaction_read_bytes: counter("firn_compaction_read_bytes_total", "Bytes that compaction read."),
            compaction_removed_bytes: counter("firn_compaction_removed_bytes_total", "Bytes that compaction freed."),
            compaction_errors: counter("firn_compaction_errors_total", "Passes that met damage or a disk error."),
            compaction_dirty_bytes: gauge(
                "firn_compaction_dirty_bytes",
                "Size of sealed segments yet to be compacted.",
            ),
            local_bytes: stored("local"),
            remote_bytes: stored("remote"),
            partitions: gauge("firn_partitions", "Partitions on this node."),
            deleted_topics: gauge("firn_deleted_topics", "Deleted topics whose files or objects are not all gone."),
            fenced_partitions: gauge("firn_fenced_partitions", "Partitions whose head another writer has replaced."),
        }
    }
}
