//! How one shard's part of `--memory` is divided. Every large allocation of the node is under one of these.

use firn_log::LogBudget;
use firn_tier::TierBudget;

/// With less than this a shard could not hold a multipart upload beside its caches.
pub const MIN_SHARD_MEMORY_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// For front ends: requests, from their first byte until they are answered.
    pub request_bytes: usize,
    /// For front ends: records read from the disk or the bucket, until they are sent.
    pub reply_bytes: usize,
    /// For front ends: what they remember of each reader between its requests.
    pub session_bytes: usize,
    /// For consumer groups: their members and offsets.
    pub group_bytes: usize,
    /// For subscriptions: their cursors, consumers and what these hold.
    pub subscription_bytes: usize,
    /// For compaction: its key map and buffers.
    pub compaction_bytes: usize,
    /// What a deep check borrows from the chunk cache of the shard that runs it.
    pub(crate) check_bytes: usize,
    /// For front ends: connections on this shard.
    pub connections: usize,
    pub(crate) buffer_pool_bytes: usize,
    pub(crate) log: LogBudget,
    pub(crate) tier: TierBudget,
}

impl Budget {
    /// `memory_bytes` and `open_files` are the whole node's.
    pub fn per_shard(memory_bytes: u64, open_files: u64, shards: usize) -> Self {
        let percent = |percent: u64| (memory_bytes / shards as u64 * percent / 100) as usize;
        let files = (open_files / shards as u64).min(1 << 20) as usize;
        Self {
            request_bytes: percent(12),
            reply_bytes: percent(10),
            session_bytes: percent(2),
            group_bytes: percent(3),
            subscription_bytes: percent(4),
            compaction_bytes: percent(2),
            check_bytes: percent(12).min(128 << 20),
            connections: (files / 2).max(1),
            buffer_pool_bytes: percent(6).min(10 << 20),
            log: LogBudget {
                // These two overlap for the most part: an unwritten record is usually a recent one.
                tail_cache_bytes: percent(16),
                unwritten_bytes: percent(16).min(256 << 20),
                read_ahead_bytes: percent(8),
                index_bytes: percent(1),
                producer_bytes: percent(3),
                open_files: (files / 4).clamp(8, 4096),
            },
            tier: TierBudget { cache_bytes: percent(25), offload_bytes: percent(8).clamp(12 << 20, 128 << 20) },
        }
    }
}
