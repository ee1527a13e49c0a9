//! Files with direct I/O, on the real disk or a simulated one.
//!
//! Nothing is durable until it is synced: a file's bytes by [`File::sync`] or [`Mode::Durable`], its name by
//! [`Disk::sync_directory`]. Positions and lengths of reads and writes are multiples of [`BLOCK_BYTES`].

mod buffer;
mod error;
mod file;
mod gate;
mod real;
mod turns;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;

pub use self::buffer::Buffer;
pub use self::error::DiskError;
pub use self::file::File;
use self::gate::Gate;
pub use self::gate::GateLimits;
use self::real::RealDisk;
pub(crate) use self::turns::end_turns;
use crate::sim::SimDisk;
use crate::task::Class;

pub const BLOCK_BYTES: usize = 4096;
pub(crate) const SYNCED_PARENTS: usize = 2;

pub fn align_down(position: u64) -> u64 {
    position - position % BLOCK_BYTES as u64
}

pub fn align_up(position: u64) -> u64 {
    position.next_multiple_of(BLOCK_BYTES as u64)
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mode {
    /// Read-only.
    Read,
    /// Read and write; created if missing.
    Write,
    /// As `Write`, and a write that has completed is on stable storage (O_DSYNC).
    Durable,
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Entry {
    pub name: String,
    pub is_directory: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Space {
    pub free_bytes: u64,
    pub used_bytes: u64,
    /// With the blocks that the filesystem keeps for root, which are neither free nor used.
    pub total_bytes: u64,
}

impl Space {
    /// What `df` measures use against.
    pub fn usable_bytes(&self) -> u64 {
        self.used_bytes + self.free_bytes
    }
}

/// A shard's way to the disk. Clones share one gate.
#[derive(Clone)]
pub struct Disk {
    backend: Backend,
    gate: Rc<Gate>,
}

#[derive(Clone)]
enum Backend {
    Real(RealDisk),
    Sim(SimDisk),
}

/// Makes the same call on whichever backend there is, and says in the error what was being done to which path.
macro_rules! call {
    ($disk:ident . $method:ident ($($argument:expr),*), $operation:literal, $path:expr) => {
        match &$disk.backend {
            Backend::Real(real) => real.$method($($argument),*).await,
            Backend::Sim(sim) => sim.$method($($argument),*).await,
        }
        .map_err(|source| DiskError::new($operation, $path, source))
    };
}

impl Disk {
    pub fn real(limits: GateLimits) -> Self {
        Self { backend: Backend::Real(RealDisk), gate: Rc::new(Gate::new(limits)) }
    }

    pub(crate) fn simulated(disk: SimDisk) -> Self {
        Self { backend: Backend::Sim(disk), gate: Rc::new(Gate::new(GateLimits::default())) }
    }

    /// The largest background write that the gate does not have to make an exception for.
    pub fn background_limit_bytes(&self) -> u64 {
        align_up(self.gate.background_limit_bytes() as u64)
    }

    /// An empty buffer that can hold `capacity_bytes`, rounded up to whole blocks.
    pub fn buffer(&self, capacity_bytes: usize) -> Buffer {
        let capacity_bytes = capacity_bytes.max(1).next_multiple_of(BLOCK_BYTES);
        match &self.backend {
            Backend::Real(_) => Buffer::dma(capacity_bytes),
            Backend::Sim(_) => Buffer::heap(capacity_bytes),
        }
    }

    pub async fn open(&self, path: &Path, mode: Mode) -> Result<File, DiskError> {
        let handle = match &self.backend {
            Backend::Real(real) => real.open(path, mode).await.map(file::Handle::Real),
            Backend::Sim(sim) => sim.open(path, mode).await.map(file::Handle::Sim),
        };
        let handle = handle.map_err(|source| DiskError::new("open", path, source))?;
        Ok(File::new(handle, path, self.gate.clone()))
    }

    /// Creates `path` and its missing parents. Its name and its parent's are then durable, whoever created them.
    pub async fn create_directory(&self, path: &Path) -> Result<(), DiskError> {
        call!(self.create_directory(path), "create", path)
    }

    /// Makes the creations, renames and removals in `path` durable.
    pub async fn sync_directory(&self, path: &Path) -> Result<(), DiskError> {
        let _pass = self.gate.pass_sync().await;
        call!(self.sync_directory(path), "sync", path)
    }

    /// Sorted by name. A missing directory is empty.
    pub async fn list(&self, path: &Path) -> Result<Vec<Entry>, DiskError> {
        let mut entries = or_missing(call!(self.list(path), "list", path))?.unwrap_or_default();
        entries.sort();
        Ok(entries)
    }

    /// When a file was last written, on the clock of [`crate::wall_ms`]. `None` if it is missing.
    pub async fn modified_ms(&self, path: &Path) -> Result<Option<i64>, DiskError> {
        or_missing(call!(self.modified_ms(path), "look at", path))
    }

    /// Atomic, within one directory. Replaces `to`.
    pub async fn rename(&self, from: &Path, to: &Path) -> Result<(), DiskError> {
        assert_eq!(from.parent(), to.parent());
        call!(self.rename(from, to), "rename", from)
    }

    /// A missing file is no error.
    pub async fn remove(&self, path: &Path) -> Result<(), DiskError> {
        or_missing(call!(self.remove(path), "remove", path)).map(drop)
    }

    /// Removes a directory with all that it holds. A missing one is no error.
    pub async fn remove_tree(&self, path: &Path) -> Result<(), DiskError> {
        or_missing(call!(self.remove_tree(path), "remove", path)).map(drop)
    }

    pub async fn space(&self, path: &Path) -> Result<Space, DiskError> {
        call!(self.space(path), "measure the free space of", path)
    }

    /// A small file, whole, or `None` if it is missing. It may end in the zeros that filled its last block.
    pub async fn read_whole(&self, path: &Path) -> Result<Option<Bytes>, DiskError> {
        const LIMIT_BYTES: u64 = 1 << 30;
        let Some(file) = or_missing(self.open(path, Mode::Read).await)? else { return Ok(None) };
        let size_bytes = file.size().await?;
        if size_bytes > LIMIT_BYTES {
            return Err(DiskError::new("read", path, ErrorKind::FileTooLarge.into()));
        }
        file.read(0..size_bytes, Class::CatchUp).await.map(Some)
    }

    /// An empty file to write. What an earlier try left is not reused: a write that failed may still land in it.
    pub async fn open_empty(&self, path: &Path) -> Result<File, DiskError> {
        let file = self.open(path, Mode::Write).await?;
        if file.size().await? == 0 {
            return Ok(file);
        }
        drop(file);
        self.remove(path).await?;
        self.open(path, Mode::Write).await
    }

    /// Replaces a small file atomically and durably, filling its last block with zeros. Its directory must exist.
    ///
    /// A crash can leave `<path>.new` behind, which the next call overwrites. Calls for one path must not overlap.
    pub async fn write_whole(&self, path: &Path, bytes: &[u8]) -> Result<(), DiskError> {
        let draft = path.with_added_extension("new");
        let file = self.open_empty(&draft).await?;
        let mut buffer = self.buffer(bytes.len());
        buffer.put(bytes);
        file.write_at(buffer, 0, Class::Background).await?;
        file.sync().await?;
        self.rename(&draft, path).await?;
        self.sync_directory(path.parent().expect("a file has a directory")).await
    }
}

fn or_missing<T>(outcome: Result<T, DiskError>) -> Result<Option<T>, DiskError> {
    match outcome {
        Err(error) if error.is_missing() => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the file ends before the range that was asked for")
}
