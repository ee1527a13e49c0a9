use firn_settings::{Size, words};

firn_settings::settings! {
    /// How segments go to the bucket and come back.
    pub struct TierSettings {
        /// Accepts a store that ignores conditional writes. A second node on the prefix, or a write that lands late,
        /// can then overwrite a partition's head and lose its records.
        #[setting(key = "remote.allow.unfenced", default = "false")]
        pub allows_unfenced: bool,
        /// How many objects or parts of segment data one shard uploads at a time.
        #[setting(key = "offload.max.concurrent.uploads", default = "8", range = "1..=256")]
        pub max_concurrent_uploads: u32,
        /// A larger segment is uploaded in parts of this size. It is lowered so that two parts fit in a shard's upload
        /// memory.
        #[setting(key = "offload.part.bytes", default = "8MiB", range = "5MiB..=1GiB")]
        pub part_bytes: Size,
        /// How chunks are compressed on their way to the bucket: `none` or `zstd`. A chunk whose batches are compressed
        /// already, or that does not shrink, is stored as it is.
        #[setting(key = "remote.compression.type", default = "none")]
        pub compression: Compression,
        /// The level of `remote.compression.type=zstd`. A higher one stores less, and offloads more slowly.
        #[setting(key = "remote.compression.zstd.level", default = "3", range = "1..=19")]
        pub zstd_level: i32,
        /// The path of a key ring, which `firn keys new` makes. With one, records and metadata are encrypted before
        /// they go to the bucket.
        #[setting(key = "remote.encryption.keyring", default = "")]
        pub key_ring_path: String,
        /// The furthest that downloads run ahead of one sequential reader. 0 turns prefetch off. All the readers of a
        /// shard together get at most half of its chunk cache.
        #[setting(key = "remote.prefetch.max.bytes", default = "128MiB", range = "0..=4GiB")]
        pub prefetch_max_bytes: Size,
        /// A shard starts no prefetch while it has this many downloads under way. Keep the sum over all shards
        /// below `remote.max.concurrent.reads`, so that a first read does not queue behind prefetch.
        #[setting(key = "remote.prefetch.max.concurrent.reads", default = "120", range = "1..=4096")]
        pub prefetch_max_downloads: u32,
        /// Space in the data directory for copies of what has been downloaded, split evenly between the shards. 0 turns
        /// the disk cache off. It starts empty.
        #[setting(key = "remote.disk.cache.bytes", default = "0", range = "0..=16384GiB")]
        pub disk_cache_bytes: Size,
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Compression {
    None,
    Zstd,
}

words!(Compression: "none" = Compression::None, "zstd" = Compression::Zstd);

/// One shard's memory for the remote tier.
#[derive(Clone, Copy, Debug)]
pub struct TierBudget {
    /// Chunks, indexes and pages, with those still being downloaded. The disk cache takes its memory from this.
    pub cache_bytes: usize,
    /// Segment data on its way to the bucket. At least 12 MiB.
    pub offload_bytes: usize,
}
