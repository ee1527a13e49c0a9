//! Commits that are being filled, or wait for the one in flight. Entries are copied straight into DMA memory.

use std::collections::VecDeque;

use firn_io::{Buffer, Disk, align_up};

use super::commit::{self, Header};
use super::{JournalId, Ticket};

struct Staged {
    buffer: Buffer,
    /// In the whole row of files.
    position: u64,
    first_entry: Option<u32>,
    end: Ticket,
}

/// A commit that is ready to be written.
pub(super) struct Commit {
    pub buffer: Buffer,
    /// In its file.
    pub position: u64,
    /// It makes the stream durable up to here.
    pub end: Ticket,
}

pub(super) struct Staging {
    disk: Disk,
    journal: JournalId,
    file_bytes: u64,
    /// All but the last are full.
    queue: VecDeque<Staged>,
    /// Where the commit after those taken goes, in the whole row of files.
    taken_position: u64,
    end: Ticket,
    sequence: u64,
    previous_checksum: u32,
}

impl Staging {
    pub fn new(disk: Disk, journal: JournalId, file_bytes: u64) -> Self {
        let queue = VecDeque::new();
        Self { disk, journal, file_bytes, queue, taken_position: 0, end: Ticket(0), sequence: 0, previous_checksum: 0 }
    }

    pub fn end(&self) -> Ticket {
        self.end
    }

    pub fn position(&self) -> u64 {
        self.queue.back().map_or(self.taken_position, |last| last.position)
    }

    /// Of the commits that have not been taken.
    pub fn count(&self) -> usize {
        self.queue.len()
    }

    pub fn has_work(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn next_generation(&self) -> u64 {
        self.taken_position / self.file_bytes
    }

    /// The commit that the next byte goes into. None crosses the end of a file, so every file is filled exactly.
    fn filling(&mut self) -> &mut Staged {
        if self.queue.back().is_none_or(|last| last.buffer.room_bytes() == 0) {
            let after = |last: &Staged| last.position + last.buffer.filled_bytes() as u64;
            let position = self.queue.back().map_or(self.taken_position, after);
            let left_in_file = self.file_bytes - position % self.file_bytes;
            let mut buffer = self.disk.buffer(commit::MAX_BYTES.min(left_in_file as usize));
            buffer.put_zeros(commit::HEADER_BYTES);
            self.queue.push_back(Staged { buffer, position, first_entry: None, end: self.end });
        }
        self.queue.back_mut().expect("one was just made")
    }

    /// Makes sure that there is a next commit.
    pub fn stage_empty(&mut self) {
        if self.queue.is_empty() {
            self.filling();
        }
    }

    pub fn begin_entry(&mut self) {
        let staged = self.filling();
        staged.first_entry.get_or_insert((staged.buffer.filled_bytes() - commit::HEADER_BYTES) as u32);
    }

    pub fn put(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let staged = self.filling();
            let (fitting, rest) = bytes.split_at(bytes.len().min(staged.buffer.room_bytes()));
            staged.buffer.put(fitting);
            staged.end.0 += fitting.len() as u64;
            self.end = staged.end;
            bytes = rest;
        }
    }

    /// Finishes the oldest commit. The caller has made every earlier one durable.
    pub fn take(&mut self) -> Commit {
        let Staged { mut buffer, position, first_entry, end } = self.queue.pop_front().expect("there is work");
        let header = Header {
            version: commit::VERSION,
            payload_bytes: buffer.filled_bytes() - commit::HEADER_BYTES,
            journal: self.journal,
            generation: position / self.file_bytes,
            sequence: self.sequence,
            durable_commits: self.sequence,
            previous_checksum: self.previous_checksum,
            first_entry,
        };
        self.previous_checksum = header.write(buffer.filled_mut());
        self.sequence += 1;
        buffer.pad();
        self.taken_position = align_up(position + buffer.filled_bytes() as u64);
        Commit { buffer, position: position % self.file_bytes, end }
    }
}
