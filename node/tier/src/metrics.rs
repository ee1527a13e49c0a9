use firn_metrics::{Counter, Gauge, Latency, Registry};

pub(crate) struct Metrics {
    pub offload_bytes: Counter,
    pub offload_stored_bytes: Counter,
    pub offload_segments: Counter,
    pub offload_latency: Latency,
    pub offload_errors: Counter,
    pub prefetch_hit_bytes: Counter,
    pub download_bytes: Counter,
    pub download_latency: Latency,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let counter = |name, help| registry.counter(name, help, &[]);
        let latency = |name, help| registry.latency(name, help, &[]);
        Self {
            offload_bytes: counter("firn_offload_bytes_total", "Bytes of segments offloaded, at their local size."),
            offload_stored_bytes: counter(
                "firn_offload_stored_bytes_total",
                "Bytes of segments uploaded whole, as the bucket stores them after compression and encryption.",
            ),
            offload_segments: counter("firn_offload_segments_total", "Segments offloaded."),
            offload_latency: latency(
                "firn_offload_latency_seconds",
                "Time from the start of an offload to its commit.",
            ),
            offload_errors: counter("firn_offload_errors_total", "Attempts to offload that failed."),
            prefetch_hit_bytes: counter("firn_prefetch_hit_bytes_total", "Prefetched bytes that a reader then took."),
            download_bytes: counter("firn_download_bytes_total", "Bytes of chunks, indexes and pages downloaded."),
            download_latency: latency("firn_download_latency_seconds", "Time that a download took, retries included."),
        }
    }
}

pub(crate) struct CacheMetrics {
    pub used_bytes: Gauge,
    pub capacity_bytes: Gauge,
    pub wasted_bytes: Counter,
}

impl CacheMetrics {
    pub fn new(registry: &Registry) -> Self {
        let gauge = |name, help| registry.gauge(name, help, &[]);
        let wasted = "Prefetched bytes that left the chunk cache unread.";
        Self {
            used_bytes: gauge("firn_chunk_cache_bytes", "Memory that the chunk cache holds, with downloads under way."),
            capacity_bytes: gauge("firn_chunk_cache_capacity_bytes", "Memory that the chunk cache may hold."),
            wasted_bytes: registry.counter("firn_prefetch_wasted_bytes_total", wasted, &[]),
        }
    }
}

pub(crate) struct DiskCacheMetrics {
    pub used_bytes: Gauge,
    pub capacity_bytes: Gauge,
    pub hits: Counter,
    pub misses: Counter,
    pub skipped: Counter,
    pub damaged: Counter,
    pub errors: Counter,
}

impl DiskCacheMetrics {
    pub fn new(registry: &Registry) -> Self {
        let gauge = |name, help| registry.gauge(name, help, &[]);
        let counter = |name, help| registry.counter(name, help, &[]);
        Self {
            used_bytes: gauge("firn_disk_cache_bytes", "Size of the copies in the disk cache."),
            capacity_bytes: gauge("firn_disk_cache_capacity_bytes", "Disk space that the disk cache may take."),
            hits: counter("firn_disk_cache_hits_total", "Chunks and indexes that the disk cache served."),
            misses: counter(
                "firn_disk_cache_misses_total",
                "Chunks and indexes downloaded as the disk cache lacked them.",
            ),
            skipped: counter("firn_disk_cache_skipped_total", "Downloads that the disk cache had no room or time for."),
            damaged: counter("firn_disk_cache_damaged_total", "Copies dropped as unreadable or damaged."),
            errors: counter("firn_disk_cache_errors_total", "Times that a full or failing disk paused the cache."),
        }
    }
}
