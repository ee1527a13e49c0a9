//! Reads a journal back, and tells a torn tail from damage.
//!
//! The chain of commits ends at the first block that does not hold the next one. If no later commit exists, that write
//! was cut off and never acknowledged. If one does, it was written after the missing one had become durable: damage.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes, BytesMut};
use firn_io::{BLOCK_BYTES, Class, Disk, File, Mode, align_up, yield_if_needed};

use super::commit::{self, Header};
use super::entry::LENGTH_BYTES;
use super::{Entry, JournalId};
use crate::error::{Damage, RecoveryError};

const WINDOW_BYTES: u64 = 2 * commit::MAX_BYTES as u64;

struct Commit {
    header: Header,
    checksum: u32,
    payload: Bytes,
}

pub(crate) struct Reader {
    disk: Disk,
    directory: PathBuf,
    id: JournalId,
    file_bytes: u64,
    pub generations: Range<u64>,
    /// Of the next commit, in the whole row of files.
    position: u64,
    open: Option<(u64, File)>,
    window: (u64, Bytes),
    /// The sequence and checksum of the last commit.
    previous: Option<(u64, u32)>,
    /// The start of an entry that goes on in the next commit. `None` until an entry's start has been seen.
    partial: Option<BytesMut>,
    ready: VecDeque<Bytes>,
    /// The first place where acknowledged commits are missing. Reading goes on past it, to learn what they held.
    pub damage: Option<Damage>,
    /// The chain ends at a commit that was begun.
    pub is_torn: bool,
}

impl Reader {
    pub async fn open(disk: &Disk, directory: &Path, id: JournalId, file_bytes: u64) -> Result<Self, RecoveryError> {
        let entries = disk.list(directory).await?;
        let present: Vec<u64> = entries.iter().filter_map(|entry| id.generation_of(&entry.name)).collect();
        let first = present.first().copied().unwrap_or(0);
        let generations = first..first + present.len().max(1) as u64;
        if let Some(missing) = generations.clone().find(|generation| !present.contains(generation)) {
            return Err(Damage::new(&id.path(directory, missing), "it is missing").into());
        }
        Ok(Self {
            disk: disk.clone(),
            directory: directory.to_owned(),
            id,
            file_bytes,
            generations,
            position: first * file_bytes,
            open: None,
            window: (0, Bytes::new()),
            previous: None,
            partial: None,
            ready: VecDeque::new(),
            damage: None,
            is_torn: false,
        })
    }

    pub fn path_of(&self, generation: u64) -> PathBuf {
        self.id.path(&self.directory, generation)
    }

    /// Makes the last commit durable. A killed process may have left it in the device's cache alone, and recovery is
    /// about to act on what it says.
    pub async fn sync(&mut self) -> Result<(), RecoveryError> {
        Ok(self.file(self.position.saturating_sub(1) / self.file_bytes).await?.sync().await?)
    }

    /// The files beyond the place that reading has reached.
    pub fn spare_generations(&self) -> Range<u64> {
        self.position.div_ceil(self.file_bytes)..self.generations.end
    }

    /// The file and byte that reading has reached.
    pub fn place(&self) -> (PathBuf, u64) {
        (self.path_of(self.position / self.file_bytes), self.position % self.file_bytes)
    }

    pub fn damaged(&self, reason: impl std::fmt::Display) -> Damage {
        let last = self.position.saturating_sub(1);
        let reason = format!("{reason}, in the commit that ends at byte {}", last % self.file_bytes + 1);
        Damage::new(&self.path_of(last / self.file_bytes), reason)
    }

    /// The next whole entry of the chain. One that the end of the chain cuts off was never acknowledged.
    pub async fn next(&mut self) -> Result<Option<Entry>, RecoveryError> {
        loop {
            if let Some(bytes) = self.ready.pop_front() {
                return Ok(Some(Entry::read(bytes).map_err(|reason| self.damaged(reason))?));
            }
            yield_if_needed().await;
            let follows = |previous: Option<(u64, u32)>, header: &Header| {
                previous
                    .is_none_or(|(sequence, sum)| (header.sequence, header.previous_checksum) == (sequence + 1, sum))
            };
            let commit = self.commit_at(self.position).await?;
            match commit.filter(|commit| follows(self.previous, &commit.header)) {
                Some(commit) => self.accept(commit),
                None => return Ok(None),
            }
        }
    }

    /// Called where the chain ends. Moves on to a later commit if there is one, and records the damage that it proves.
    pub async fn skip_damage(&mut self) -> Result<bool, RecoveryError> {
        let (start, (path, byte)) = (self.position, self.place());
        self.is_torn = self.header_at(start).await?.is_some();
        let missing_sequence = self.previous.map_or(0, |(sequence, _)| sequence + 1);
        let mut position = start;
        while position < self.generations.end * self.file_bytes {
            if let Some(commit) = self.commit_at(position).await?
                && commit.header.durable_commits > missing_sequence
            {
                let reason = format!("acknowledged commits are damaged from byte {byte} on");
                self.damage.get_or_insert(Damage::new(&path, reason));
                (self.position, self.partial) = (position, None);
                self.accept(commit);
                return Ok(true);
            }
            position += BLOCK_BYTES as u64;
            // Files further on are spares, unless damage wiped out more than a whole file. Their starts suffice.
            if position >= start + self.file_bytes && position % self.file_bytes >= WINDOW_BYTES {
                position = position.next_multiple_of(self.file_bytes);
            }
        }
        Ok(false)
    }

    fn accept(&mut self, Commit { header, checksum, mut payload }: Commit) {
        self.position = align_up(self.position + (commit::HEADER_BYTES + payload.len()) as u64);
        self.previous = Some((header.sequence, checksum));
        let continued =
            payload.split_to(header.first_entry.map_or(payload.len(), |place| place as usize).min(payload.len()));
        if let Some(partial) = &mut self.partial {
            partial.extend_from_slice(&continued);
            if whole_entry_bytes(partial).is_some() {
                self.ready.push_back(std::mem::take(partial).freeze().slice(LENGTH_BYTES..));
            }
        }
        if header.first_entry.is_some() {
            while let Some(length) = whole_entry_bytes(&payload) {
                self.ready.push_back(payload.split_to(length).slice(LENGTH_BYTES..));
            }
            self.partial = Some(BytesMut::from(&payload[..]));
        }
    }

    async fn header_at(&mut self, position: u64) -> Result<Option<Header>, RecoveryError> {
        let generation = position / self.file_bytes;
        if generation >= self.generations.end {
            return Ok(None);
        }
        let header = Header::peek(&self.read(position, commit::HEADER_BYTES).await?);
        Ok(header.filter(|header| (header.journal, header.generation) == (self.id, generation)))
    }

    async fn commit_at(&mut self, position: u64) -> Result<Option<Commit>, RecoveryError> {
        let Some(header) = self.header_at(position).await? else { return Ok(None) };
        let length = commit::HEADER_BYTES + header.payload_bytes;
        if position % self.file_bytes + length as u64 > self.file_bytes {
            return Ok(None);
        }
        let bytes = self.read(position, length).await?;
        let Some(checksum) = commit::verify(&bytes) else { return Ok(None) };
        if header.version > commit::VERSION {
            let reason = format!("its journal format is version {}: use a newer release", header.version);
            return Err(Damage::new(&self.path_of(header.generation), reason).into());
        }
        Ok(Some(Commit { header, checksum, payload: bytes.slice(commit::HEADER_BYTES..) }))
    }

    async fn read(&mut self, position: u64, length: usize) -> Result<Bytes, RecoveryError> {
        let (start, window) = &self.window;
        if position < *start || position + length as u64 > start + window.len() as u64 {
            let (generation, from) = (position / self.file_bytes, position % self.file_bytes);
            let range = from..self.file_bytes.min(from + WINDOW_BYTES.max(length as u64));
            self.window = (position, self.file(generation).await?.read(range, Class::CatchUp).await?);
        }
        let skip = (position - self.window.0) as usize;
        Ok(self.window.1.slice(skip..skip + length))
    }

    async fn file(&mut self, generation: u64) -> Result<&File, RecoveryError> {
        let open = match self.open.take().filter(|(opened, _)| *opened == generation) {
            Some(open) => open,
            None => {
                let file = self.disk.open(&self.path_of(generation), Mode::Read).await?;
                let size_bytes = file.size().await?;
                if size_bytes != self.file_bytes {
                    let reason = format!("it has {size_bytes} bytes and should have {}", self.file_bytes);
                    return Err(Damage::new(file.path(), reason).into());
                }
                (generation, file)
            }
        };
        Ok(&self.open.insert(open).1)
    }
}

/// The size of the entry at the front of `bytes`, if all of it is there.
fn whole_entry_bytes(mut bytes: &[u8]) -> Option<usize> {
    let length = bytes.try_get_u32_le().ok()? as usize;
    (length <= bytes.len()).then_some(LENGTH_BYTES + length)
}
