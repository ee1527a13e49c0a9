use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use glommio::io::DmaFile;

use super::buffer::Memory;
use super::gate::Gate;
use super::real::plain;
use super::{BLOCK_BYTES, Buffer, DiskError, align_down, align_up, cut_short};
use crate::helper_threads::{blocking_call, off_shard};
use crate::sim::SimFile;
use crate::task::Class;

pub(super) enum Handle {
    Real(DmaFile),
    Sim(SimFile),
}

/// An open file, closed when dropped. Dropping the future of a write does not stop the write.
pub struct File {
    handle: Handle,
    path: PathBuf,
    gate: Rc<Gate>,
}

impl File {
    pub(super) fn new(handle: Handle, path: &Path, gate: Rc<Gate>) -> Self {
        Self { handle, path: path.to_owned(), gate }
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn failed(&self, operation: &'static str) -> impl FnOnce(io::Error) -> DiskError {
        move |cause| DiskError::new(operation, &self.path, cause)
    }

    /// Writes the filled part of `buffer`, with zeros up to the end of its last block.
    pub async fn write_at(&self, buffer: Buffer, position: u64, class: Class) -> Result<(), DiskError> {
        assert_eq!(position, align_down(position));
        let (memory, length) = buffer.into_blocks();
        let _pass = self.gate.pass(class, length).await;
        let written = match (&self.handle, memory) {
            (Handle::Real(file), Memory::Dma(memory)) => file.write_at(memory, position).await.map_err(plain),
            (Handle::Sim(file), Memory::Heap(memory)) => file.write_at(memory, position).await.map(|()| length),
            _ => unreachable!("a buffer is written to the disk that made it"),
        };
        match written {
            // A direct write stops early only when the filesystem runs out of blocks.
            Ok(count) if count < length => Err(io::Error::new(ErrorKind::StorageFull, "the write was cut short")),
            outcome => outcome.map(drop),
        }
        .map_err(self.failed("write"))
    }

    /// Exactly the bytes of `range`, which need not be aligned, copied once out of DMA memory.
    pub async fn read(&self, range: Range<u64>, class: Class) -> Result<Bytes, DiskError> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let (start, length, wanted) = blocks_of(&range);
        let _pass = self.gate.pass(class, length).await;
        let copy = |blocks: &[u8]| blocks.get(wanted).map(Bytes::copy_from_slice).ok_or_else(cut_short);
        match &self.handle {
            Handle::Real(file) => file.read_at_aligned(start, length).await.map_err(plain).and_then(|read| copy(&read)),
            Handle::Sim(file) => file.read_at(start, length).await.and_then(|read| copy(&read)),
        }
        .map_err(self.failed("read"))
    }

    /// As [`Self::read`] in the background class, but a helper thread does the reading and nothing is copied.
    pub async fn read_off_shard(&self, range: Range<u64>) -> Result<Bytes, DiskError> {
        let Handle::Real(file) = &self.handle else { return self.read(range, Class::Background).await };
        let (start, length, wanted) = blocks_of(&range);
        let _pass = self.gate.pass(Class::Background, length).await;
        let file = duplicate(file).map_err(self.failed("read"))?;
        let read = off_shard(move || {
            let mut memory = vec![0; length + BLOCK_BYTES];
            let skip = memory.as_ptr().align_offset(BLOCK_BYTES);
            if file.read_at(&mut memory[skip..skip + length], start)? < wanted.end {
                return Err(cut_short());
            }
            Ok(Bytes::from(memory).slice(skip + wanted.start..skip + wanted.end))
        });
        read.await.map_err(self.failed("read"))
    }

    /// Makes the writes that have completed durable. After a failure they may be gone, so it must not be retried.
    pub async fn sync(&self) -> Result<(), DiskError> {
        let _pass = self.gate.pass_sync().await;
        match &self.handle {
            Handle::Real(file) => file.fdatasync().await.map_err(plain),
            Handle::Sim(file) => file.sync().await,
        }
        .map_err(self.failed("sync"))
    }

    pub async fn size(&self) -> Result<u64, DiskError> {
        match &self.handle {
            Handle::Real(file) => file.file_size().await.map_err(plain).map_err(self.failed("measure")),
            Handle::Sim(file) => Ok(file.size()),
        }
    }

    pub async fn truncate(&self, size_bytes: u64) -> Result<(), DiskError> {
        match &self.handle {
            Handle::Real(file) => match duplicate(file) {
                Ok(file) => blocking_call(move || file.set_len(size_bytes)).await,
                Err(error) => Err(error),
            },
            Handle::Sim(file) => file.resize(size_bytes).await,
        }
        .map_err(self.failed("truncate"))
    }

    /// Reserves blocks so that the file is at least `size_bytes` long. They read as zeros.
    pub async fn allocate(&self, size_bytes: u64) -> Result<(), DiskError> {
        match &self.handle {
            Handle::Real(file) => file.pre_allocate(size_bytes, false).await.map_err(plain),
            Handle::Sim(file) => file.resize(size_bytes.max(file.size())).await,
        }
        .map_err(self.failed("allocate"))
    }
}

/// The start and length of the blocks that hold `range`, and its place in them.
fn blocks_of(range: &Range<u64>) -> (u64, usize, Range<usize>) {
    let start = align_down(range.start);
    let place = |position: u64| (position - start) as usize;
    (start, place(align_up(range.end)), place(range.start)..place(range.end))
}

/// A descriptor for a helper thread, which may still be at work when the caller has dropped the file.
fn duplicate(file: &DmaFile) -> io::Result<std::fs::File> {
    file.as_fd().try_clone_to_owned().map(std::fs::File::from)
}
