//! The sizes of a `tiers` run.

use std::num::NonZeroU64;

use firn_settings::{Millis, Size};

use crate::consumer::{DEFAULT_FETCH_BYTES, check_fetch_bytes};
use crate::error::require;
use crate::{Error, Shape};

/// How much to write and read for each row.
#[derive(Clone, Debug, clap::Args)]
pub struct TiersOptions {
    /// A firn node's admin port, as http://HOST:PORT/metrics or with https; check each row against its counters
    #[arg(long, value_name = "URL")]
    pub metrics: Option<String>,
    /// The topic to create [default: firn-tiers-<random>]
    #[arg(long)]
    pub topic: Option<String>,
    /// How much to read from the remote tier, at least
    #[arg(long, default_value_t = Self::default().remote_bytes, value_name = "SIZE")]
    pub remote_bytes: Size,
    /// How much to read from the local tier
    #[arg(long, default_value_t = Self::default().local_bytes, value_name = "SIZE")]
    pub local_bytes: Size,
    /// The remote range that is read repeatedly; cut to a quarter of a shard's chunk cache
    #[arg(long, default_value_t = Self::default().repeated_bytes, value_name = "SIZE")]
    pub repeated_bytes: Size,
    /// The topic's segment.bytes
    #[arg(long, default_value_t = Self::default().segment_bytes, value_name = "SIZE")]
    pub segment_bytes: Size,
    /// The most that one fetch asks for
    #[arg(long, default_value_t = Self::default().fetch_bytes, value_name = "SIZE")]
    pub fetch_bytes: Size,
    /// Records a second of the paced appends, which the tail reader follows
    #[arg(long, default_value_t = Self::default().rate, value_name = "N")]
    pub rate: NonZeroU64,
    /// How long the paced appends last
    #[arg(long, default_value_t = Self::default().duration, value_name = "TIME")]
    pub duration: Millis,
    /// Give up when offload and eviction stand still for this long
    #[arg(long, default_value_t = Self::default().eviction_timeout, value_name = "TIME")]
    pub eviction_timeout: Millis,
    #[command(flatten)]
    pub shape: Shape,
}

impl Default for TiersOptions {
    fn default() -> Self {
        Self {
            metrics: None,
            topic: None,
            remote_bytes: Size(192 << 20),
            local_bytes: Size(128 << 20),
            repeated_bytes: Size(32 << 20),
            segment_bytes: Size(16 << 20),
            fetch_bytes: DEFAULT_FETCH_BYTES,
            rate: NonZeroU64::new(5_000).expect("not zero"),
            duration: Millis(4_000),
            // Kafka looks for segments to evict every five minutes unless it is told otherwise.
            eviction_timeout: Millis(360_000),
            shape: Shape::default(),
        }
    }
}

impl TiersOptions {
    pub(super) fn check(&self) -> Result<(), Error> {
        self.shape.check()?;
        check_fetch_bytes(self.fetch_bytes)?;
        let sizes = [("remote", self.remote_bytes), ("local", self.local_bytes), ("repeated", self.repeated_bytes)];
        for (name, size) in sizes {
            require((1..=1 << 50).contains(&size.0), &format!("--{name}-bytes must be from 1 to 1024TiB"))?;
        }
        let segment_sizes = self.shape.stored_bytes_max(self.shape.batch_records())..=1 << 30;
        require(segment_sizes.contains(&self.segment_bytes.bytes()), "--segment-bytes must be from one batch to 1GiB")?;
        require(self.duration.0 > 0, "--duration must be above 0")
    }
}
