//! Reads a journal back, and tells a torn tail from damage.
//!
//! The chain of commits ends at the first block that does not hold the next one. If no later commit exists, that write
//! was cut off and never acknowledged. If one does, it was written after the missing one had become durable: damage.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes, BytesMut};
use firn_io::{BLOCK_BYTES, Class, Disk, DiskError, File, Mode, align_up, yield_if_needed};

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
    pub id: JournalId,
    /// The one file that is read, whatever its name.
    only: Option<PathBuf>,
    file_bytes: u64,
    pub generations: Range<u64>,
    /// Of the next commit, in the whole row of files.
    pub position: u64,
    open: Option<(u64, File)>,
    window: (u64, Bytes),
    /// The sequence and checksum of the last commit.
    previous: Option<(u64, u32)>,
    /// The position and sequence of the last commit.
    pub last_commit: (u64, u64),
    /// The start of an entry that goes on in the next commit. `None` until an entry's start has been seen.
    partial: Option<BytesMut>,
    ready: VecDeque<Bytes>,
    /// The first place where acknowledged commits are missing. Reading goes on past it, to learn what they held.
    pub damage: Option<Damage>,
    /// The chain ends at a commit that was begun.
    pub is_torn: bool,
    /// If it reads on past files that are missing, short or unreadable: the positions that it has taken for zeros.
    absent: Option<Vec<Range<u64>>>,
    /// The generations that have a file.
    present: Vec<u64>,
    has_ended: bool,
}

pub(crate) enum Step {
    Entry(Entry),
    /// Commits are gone from between these positions. Without an end, so may be any number at the journal's end.
    Lost {
        start: u64,
        end: Option<u64>,
    },
}

impl Reader {
    pub async fn open(disk: &Disk, directory: &Path, id: JournalId, file_bytes: u64) -> Result<Self, RecoveryError> {
        let reader = Self::past_damage(disk, directory, id, file_bytes, 0).await?;
        match reader.damage {
            Some(damage) => Err(damage.into()),
            None => Ok(Self { absent: None, ..reader }),
        }
    }

    /// A reader for [`Self::step`], which starts at `position` or else at the first file.
    pub async fn past_damage(
        disk: &Disk,
        directory: &Path,
        id: JournalId,
        file_bytes: u64,
        position: u64,
    ) -> Result<Self, DiskError> {
        let entries = disk.list(directory).await?;
        let generations = entries.iter().filter_map(|entry| id.generation_of(&entry.name));
        let present = Vec::from_iter(generations.filter(|generation| has_position(*generation, file_bytes)));
        let reader = Self::of_files(disk, directory, id, file_bytes, present);
        Ok(Self { position: position.max(reader.position), ..reader })
    }

    /// A reader for [`Self::step`] of one file alone. `None` if neither its name nor its start says whose it is.
    pub async fn of_file(disk: &Disk, path: &Path) -> Result<Option<Self>, DiskError> {
        let file = disk.open(path, Mode::Read).await?;
        let size_bytes = file.size().await?;
        let header = Header::peek(&file.read(0..size_bytes.min(BLOCK_BYTES as u64), Class::CatchUp).await?);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let named = name
            .split_inclusive(".journal")
            .next()
            .and_then(|name| JournalId::of_file(name).and_then(|id| Some((id, id.generation_of(name)?))));
        let (owner, file_bytes) = (named.or(header.map(|it| (it.journal, it.generation))), align_up(size_bytes.max(1)));
        Ok(owner.filter(|(_, generation)| has_position(*generation, file_bytes)).map(|(id, generation)| Self {
            only: Some(path.to_owned()),
            ..Self::of_files(disk, path, id, file_bytes, vec![generation])
        }))
    }

    fn of_files(disk: &Disk, directory: &Path, id: JournalId, file_bytes: u64, present: Vec<u64>) -> Self {
        let generations = present.first().copied().unwrap_or(0)..present.last().map_or(1, |last| last + 1);
        let missing = generations.clone().find(|generation| present.binary_search(generation).is_err());
        Self {
            only: None,
            last_commit: (0, 0),
            disk: disk.clone(),
            directory: directory.to_owned(),
            id,
            file_bytes,
            position: generations.start * file_bytes,
            generations,
            open: None,
            window: (0, Bytes::new()),
            previous: None,
            partial: None,
            ready: VecDeque::new(),
            damage: missing.map(|missing| Damage::new(&id.path(directory, missing), "it is missing")),
            is_torn: false,
            absent: Some(Vec::new()),
            present,
            has_ended: false,
        }
    }

    /// As [`Self::next`], but it says where commits are lost, and goes on.
    pub async fn step(&mut self) -> Result<Option<Step>, RecoveryError> {
        if self.has_ended {
            return Ok(None);
        }
        if let Some(entry) = self.next().await? {
            return Ok(Some(Step::Entry(entry)));
        }
        let start = self.position;
        let length = commit::HEADER_BYTES + self.header_at(start).await?.map_or(0, |header| header.payload_bytes);
        if let Some(end) = self.resume().await? {
            return Ok(Some(Step::Lost { start, end: Some(end) }));
        }
        self.has_ended = true;
        let is_cut =
            self.absent.iter().flatten().any(|absent| absent.start < start + length as u64 && start < absent.end);
        Ok(is_cut.then_some(Step::Lost { start, end: None }))
    }

    pub fn path_of(&self, generation: u64) -> PathBuf {
        self.only.clone().unwrap_or_else(|| self.id.path(&self.directory, generation))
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
        Ok(self.resume().await?.is_some())
    }

    /// Returns the position of that later commit.
    async fn resume(&mut self) -> Result<Option<u64>, RecoveryError> {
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
                return Ok(Some(position));
            }
            position += BLOCK_BYTES as u64;
            // Files further on are spares, unless damage wiped out more than a whole file. Their starts suffice.
            if position >= start + self.file_bytes && position % self.file_bytes >= WINDOW_BYTES {
                position = position.next_multiple_of(self.file_bytes);
            }
            let present = self.present.iter().find(|generation| **generation >= position / self.file_bytes);
            position = position.max(present.unwrap_or(&self.generations.end) * self.file_bytes);
        }
        Ok(None)
    }

    fn accept(&mut self, Commit { header, checksum, mut payload }: Commit) {
        self.last_commit = (self.position, header.sequence);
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
            let read = async { Ok(self.file(generation).await?.read(range.clone(), Class::CatchUp).await?) }.await;
            self.window = match read {
                Err(error) if self.absent.is_some() => (position, self.read_rest(generation, range, error).await?),
                read => (position, read?),
            };
        }
        let skip = (position - self.window.0) as usize;
        Ok(self.window.1.slice(skip..skip + length))
    }

    /// The blocks of `range` that can be read, and zeros for the others.
    async fn read_rest(
        &mut self,
        generation: u64,
        range: Range<u64>,
        error: RecoveryError,
    ) -> Result<Bytes, DiskError> {
        let (path, origin) = (self.path_of(generation), generation * self.file_bytes);
        self.damage.get_or_insert(match error {
            RecoveryError::Damaged(damage) => damage,
            RecoveryError::Disk(error) if error.is_shortage() => return Err(error),
            RecoveryError::Disk(error) => Damage::new(&path, error),
        });
        let file = match self.disk.open(&path, Mode::Read).await {
            Err(error) if error.is_missing() => None,
            file => Some(file?),
        };
        let (mut bytes, absent) = (BytesMut::new(), self.absent.get_or_insert_default());
        for start in range.clone().step_by(BLOCK_BYTES) {
            let end = range.end.min(start + BLOCK_BYTES as u64);
            if let Some(file) = &file
                && let Ok(block) = file.read(start..end, Class::CatchUp).await
            {
                bytes.extend_from_slice(&block);
                continue;
            }
            bytes.resize((end - range.start) as usize, 0);
            match absent.last_mut().filter(|last| last.end == origin + start) {
                Some(last) => last.end = origin + end,
                None => absent.push(origin + start..origin + end),
            }
        }
        Ok(bytes.freeze())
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

/// Whether a file of this generation can be, so that no name makes a position overflow.
fn has_position(generation: u64, file_bytes: u64) -> bool {
    generation.saturating_add(1).saturating_mul(file_bytes) < 1 << 62
}
