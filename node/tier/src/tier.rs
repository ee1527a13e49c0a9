//! What the partitions of one shard share.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use firn_io::Disk;
use firn_metrics::Registry;
use firn_records::PartitionId;
use firn_store::Store;

use crate::format::State;
use crate::metrics::{CacheMetrics, DiskCacheMetrics, Metrics};
use crate::read::{Cache, Demands, DiskCache, Readers};
use crate::write::UploadLimits;
use crate::{Claim, Keys, RemoteLog, TierBudget, TierError, TierSettings};

/// One shard's way to the bucket.
pub struct Tier {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) disk: Disk,
    pub(crate) claim: Claim,
    keys: Option<Keys>,
    pub(crate) settings: TierSettings,
    pub(crate) metrics: Metrics,
    pub(crate) uploads: UploadLimits,
    pub(crate) cache: Cache,
    pub(crate) disk_cache: Rc<DiskCache>,
    pub(crate) demands: Demands,
    pub(crate) readers: Readers,
    serials: Cell<u64>,
}

impl Tier {
    pub fn new(
        store: Arc<dyn Store>,
        disk: Disk,
        claim: Claim,
        keys: Option<Keys>,
        settings: TierSettings,
        budget: TierBudget,
        metrics: &Registry,
    ) -> Rc<Tier> {
        assert!(keys.is_some() || settings.key_ring_path.is_empty(), "a configured key ring has been read");
        Rc::new(Self {
            store,
            disk,
            claim,
            keys,
            metrics: Metrics::new(metrics),
            uploads: UploadLimits::new(&settings, budget.offload_bytes),
            cache: Cache::new(budget.cache_bytes, CacheMetrics::new(metrics)),
            disk_cache: Rc::new(DiskCache::new(DiskCacheMetrics::new(metrics))),
            demands: Demands::new(),
            readers: Readers::default(),
            serials: Cell::new(0),
            settings,
        })
    }

    /// Reads what `directory` says of the partition's objects, which lie under `folder`. Never calls the bucket.
    pub async fn open(
        self: &Rc<Self>,
        id: PartitionId,
        folder: String,
        directory: PathBuf,
    ) -> Result<Rc<RemoteLog>, TierError> {
        let path = State::path(&directory);
        let Some(bytes) = self.disk.read_whole(&path).await? else { return Ok(self.create(id, folder, directory)) };
        let state = State::decode(&bytes, id).map_err(|error| {
            TierError::Local(format!(
                "cannot use {}: {error}; put a good copy of the file back, or run \
                 `firn check --repair` with the node's --data-dir, --remote and --config",
                path.display()
            ))
        })?;
        // A killed process may have renamed the file into place and no more. Evictions are about to rest on it.
        self.disk.sync_directory(&directory).await?;
        Ok(RemoteLog::new(self.clone(), id, folder, directory, state))
    }

    /// A partition that has never offloaded anything.
    pub fn create(self: &Rc<Self>, id: PartitionId, folder: String, directory: PathBuf) -> Rc<RemoteLog> {
        RemoteLog::new(self.clone(), id, folder, directory, State::default())
    }

    /// `None` unless what goes to the bucket is encrypted.
    pub fn keys(&self) -> Option<&Keys> {
        self.keys.as_ref()
    }

    pub fn count_offload_error(&self) {
        self.metrics.offload_errors.increment();
    }

    pub(crate) fn next_serial(&self) -> u64 {
        self.serials.replace(self.serials.get() + 1)
    }
}
