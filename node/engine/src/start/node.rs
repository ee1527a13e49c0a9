//! A node on real, pinned threads.

use std::fs::{File, TryLockError};
use std::path::Path;

use firn_io::{Disk, GateLimits, Helpers, ShardId, ShardOptions, ShardThread, host, start_shard};
use futures_lite::future::block_on;

use super::{Options, StartError, boot};
use crate::handle::Handle;

/// A running node holds an exclusive `flock` on it.
pub const LOCK_FILE: &str = "lock";

/// Where a node's threads run.
#[derive(Clone, Debug)]
pub struct Placement {
    /// One shard on each.
    pub cores: Vec<usize>,
    /// For blocking calls and bulk work. Empty for anywhere.
    pub helper_cores: Vec<usize>,
}

/// A running node. Dropping it stops the shards at once, which loses nothing but leaves a longer replay.
pub struct Node {
    handle: Handle,
    threads: Vec<ShardThread<()>>,
    _lock: File,
}

impl Node {
    /// Returns once recovery is over.
    pub fn start(mut options: Options, placement: &Placement) -> Result<Self, StartError> {
        let lock = lock_data_dir(&options.data_dir)?;
        options.data_dir = options.data_dir.canonicalize().map_err(unusable(&options.data_dir))?;
        let helpers = Helpers::start(placement.cores.len().max(2), &placement.helper_cores)
            .map_err(|error| firn_io::StartError::Other(error.to_string()))?;

        let settings = &options.settings.engine;
        let (catch_up_bytes, background_bytes) = (settings.catch_up_bytes.bytes(), settings.background_bytes.bytes());
        let gate = GateLimits { catch_up_bytes: catch_up_bytes as usize, background_bytes: background_bytes as usize };
        let (handle, shards) = Handle::new(placement.cores.len());
        let mut node = Self { handle: handle.clone(), threads: Vec::new(), _lock: lock };
        for (shard, &core) in shards.into_iter().zip(&placement.cores) {
            let buffer_pool_bytes = options.budget.buffer_pool_bytes;
            let thread = ShardOptions { id: shard.id(), core: Some(core), buffer_pool_bytes, helpers: helpers.clone() };
            node.threads.push(start_shard(thread, move || shard.run(Disk::real(gate)))?);
        }
        let booted =
            node.handle.visit(ShardId(0), |resident| async move { boot(&handle, &resident.disk, options).await });
        block_on(booted)??;
        Ok(node)
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Checkpoints, and then stops the shards.
    pub fn stop(self) {
        block_on(self.handle.close());
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.handle.stop();
        self.threads.drain(..).for_each(ShardThread::join);
    }
}

fn unusable(data_dir: &Path) -> impl Fn(std::io::Error) -> StartError + use<> {
    let path = data_dir.to_owned();
    move |source| StartError::DataDir { path: path.clone(), source }
}

/// Takes the data directory for this process, and checks that it can keep the promise of durability.
pub fn lock_data_dir(data_dir: &Path) -> Result<File, StartError> {
    let unusable = unusable(data_dir);
    std::fs::create_dir_all(data_dir).map_err(&unusable)?;
    let path = data_dir.join(LOCK_FILE);
    let lock = File::options().append(true).create(true).open(&path).map_err(&unusable)?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Err(StartError::Locked(data_dir.to_owned())),
        Err(TryLockError::Error(source)) => return Err(unusable(source)),
    }
    if host::is_in_memory(data_dir).map_err(&unusable)? || !host::supports_direct_io(&path).map_err(&unusable)? {
        let filesystem = host::filesystem_name(data_dir).map_err(&unusable)?;
        return Err(StartError::NoDirectIo { path: data_dir.to_owned(), filesystem });
    }
    Ok(lock)
}
