use firn_settings::Size;

firn_settings::settings! {
    /// The journal and the disk under it.
    pub struct LogSettings {
        /// The size of each journal file. Files are written once in full before use, and then recycled.
        #[setting(key = "journal.file.bytes", default = "16MiB", range = "16KiB..=1GiB")]
        pub journal_file_bytes: Size,
        /// How much a shard journals between checkpoints. More means fewer syncs of segments, and a longer replay
        /// after a crash.
        #[setting(key = "journal.checkpoint.bytes", default = "64MiB", range = "16KiB..=64GiB")]
        pub checkpoint_bytes: Size,
        /// Disk space that each shard sets aside, beyond what its unwritten records can take, and gives up when the
        /// disk fills, so that it can still checkpoint, offload and evict. It takes at most a sixteenth of the disk.
        #[setting(key = "disk.reserve.bytes", default = "64MiB", range = "1MiB..=1024GiB")]
        pub reserve_bytes: Size,
    }
}

/// One shard's memory and files for its log.
#[derive(Clone, Copy, Debug)]
pub struct LogBudget {
    /// Recent records, kept for readers.
    pub tail_cache_bytes: usize,
    /// Records that are not in a segment's file yet. Beyond this, acknowledgements wait.
    pub unwritten_bytes: usize,
    /// Reads from the disk, under way or not yet asked for.
    pub read_ahead_bytes: usize,
    pub index_bytes: usize,
    /// What is remembered of idempotent producers. Beyond this, those that have been quiet longest are forgotten.
    pub producer_bytes: usize,
    pub open_files: usize,
}
