//! What the commands that work without a running node share: settings, keys, the bucket, and a shard to run on.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firn_engine::StartError;
use firn_io::{Disk, GateLimits, Helpers, ShardId, ShardOptions, host, start_shard};
use firn_metrics::Registry;
use firn_store::{Location, Store};
use firn_tier::Keys;

use super::secrets::open_key_ring;
use crate::config::{BUCKET_KEYS, Config, ConfigFlags, DATA_DIR_KEYS};
use crate::failure::Failure;
use crate::process::no_thread;

/// There are no clients to leave room for, so this is whatever keeps a disk busy.
const DISK_BYTES_IN_FLIGHT: usize = 16 << 20;
const THREADS_MAX: usize = 16;

/// Making one touches neither the bucket nor the data directory.
#[derive(Clone)]
pub struct Offline {
    pub config: Config,
    pub keys: Option<Keys>,
    /// The store counts its requests here.
    pub metrics: Registry,
}

impl Offline {
    pub fn load(flags: &ConfigFlags) -> Result<Self, Failure> {
        let config = Config::load_offline(flags)?;
        let keys = open_key_ring(&config.node.tier)?.map(|file| file.keys().clone());
        Ok(Self { config, keys, metrics: Registry::default() })
    }

    /// The one that `--data-dir` or the settings name, made absolute.
    pub fn data_dir(&self, flag: Option<&Path>) -> Result<PathBuf, Failure> {
        if flag.is_none() {
            self.warn_if_withheld(DATA_DIR_KEYS);
        }
        let unnamed = || Failure::cannot_run("the command line and its --config have no data.dir: give --data-dir");
        absolute(flag.or(self.config.stated_data_dir()).ok_or_else(unnamed)?)
    }

    /// As [`locate_bucket`]. If the environment names a bucket, the one in `data_dir` is not what is meant.
    pub fn bucket(&self, flag: Option<&str>, data_dir: Option<&Path>) -> Result<Location, Failure> {
        let is_withheld = flag.is_none() && self.warn_if_withheld(BUCKET_KEYS);
        locate_bucket(&self.config, flag, data_dir.filter(|_| !is_withheld))
    }

    fn warn_if_withheld(&self, keys: &[&'static str]) -> bool {
        let Some(key) = self.config.first_withheld(keys) else { return false };
        let _ = writeln!(io::stderr(), "firn: the environment's {key} is not used, as it may be another node's");
        true
    }

    pub fn open_store(&self, remote: &Location) -> Result<Arc<dyn Store>, Failure> {
        let options = firn_store::Options {
            settings: self.config.store.clone(),
            threads: threads(),
            is_bulk: firn_engine::is_segment_data,
            metrics: self.metrics.clone(),
            ..Default::default()
        };
        firn_store::open(remote, options).map_err(Failure::cannot_run)
    }
}

/// Runs `work` on a shard of its own, on any core, and waits for it.
pub fn on_shard<T: Send + 'static>(work: impl AsyncFnOnce(Disk) -> T + Send + 'static) -> Result<T, Failure> {
    host::raise_open_file_limit();
    let helpers = Helpers::start(threads().max(2), &[]).map_err(no_thread)?;
    let options = ShardOptions { id: ShardId(0), core: None, buffer_pool_bytes: 0, helpers };
    let gate = GateLimits { catch_up_bytes: DISK_BYTES_IN_FLIGHT, background_bytes: DISK_BYTES_IN_FLIGHT };
    let shard = start_shard(options, move || work(Disk::real(gate)));
    Ok(shard.map_err(Failure::cannot_run)?.join())
}

fn threads() -> usize {
    host::allowed_cores().len().min(host::core_quota()).clamp(1, THREADS_MAX)
}

/// The value of `--data-dir`, made absolute.
pub fn absolute(data_dir: &Path) -> Result<PathBuf, Failure> {
    std::path::absolute(data_dir)
        .map_err(|source| Failure::cannot_run(StartError::DataDir { path: data_dir.to_owned(), source }))
}

/// The bucket that `--remote` or the settings name, or else the one in the absolute `data_dir`.
pub fn locate_bucket(config: &Config, remote: Option<&str>, data_dir: Option<&Path>) -> Result<Location, Failure> {
    // Not parsed by clap, whose error would repeat a password in the URL.
    let named = config.locate_remote(remote).map_err(Failure::cannot_run)?;
    let location = named.or_else(|| Some(Location::Directory(data_dir?.join("remote"))));
    location.ok_or_else(|| Failure::cannot_run("no bucket is named: give --remote"))
}
