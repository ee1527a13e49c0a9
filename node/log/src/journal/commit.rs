//! The header of a commit. A commit starts on a block and is padded to one, so that no block is written twice.
//!
//! ```text
//! magic [8] | version u16 | zero u16 | payload length u32 | journal id u64 | generation u64 | sequence u64 |
//! commits durable u64 | previous checksum u32 | first entry u32 | zero u32 | CRC32C u32
//! ```
//! Integers are little-endian. The checksum covers the header before it and the payload.

use bytes::{Buf, BufMut};

use super::JournalId;

pub(super) const HEADER_BYTES: usize = 64;
/// With its header. Larger commits would raise throughput little, and the wait of whoever comes next a lot.
pub(super) const MAX_BYTES: usize = 1 << 20;
pub(super) const VERSION: u16 = 1;

const MAGIC: [u8; 8] = *b"FIRNJRNL";
const CHECKED_BYTES: usize = HEADER_BYTES - 4;
const NO_ENTRY: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub version: u16,
    pub payload_bytes: usize,
    pub journal: JournalId,
    /// Of the file. What a recycled file held before has an older one.
    pub generation: u64,
    pub sequence: u64,
    /// Every commit with a lower sequence was durable when this one was written.
    pub durable_commits: u64,
    pub previous_checksum: u32,
    /// Where in the payload the first entry that starts in it starts.
    pub first_entry: Option<u32>,
}

impl Header {
    /// Fills in the front of `commit`, whose payload is in place, and returns the checksum.
    pub fn write(&self, commit: &mut [u8]) -> u32 {
        let mut rest = &mut commit[..CHECKED_BYTES];
        rest.put_slice(&MAGIC);
        rest.put_u16_le(self.version);
        rest.put_u16_le(0);
        rest.put_u32_le(self.payload_bytes as u32);
        rest.put_u64_le(self.journal.0);
        rest.put_u64_le(self.generation);
        rest.put_u64_le(self.sequence);
        rest.put_u64_le(self.durable_commits);
        rest.put_u32_le(self.previous_checksum);
        rest.put_u32_le(self.first_entry.unwrap_or(NO_ENTRY));
        rest.put_u32_le(0);
        let checksum = checksum_of(commit);
        commit[CHECKED_BYTES..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
        checksum
    }

    /// What the front of a block claims, if it looks like a header at all.
    pub fn peek(block: &[u8]) -> Option<Self> {
        let mut rest = block.get(..HEADER_BYTES)?.strip_prefix(&MAGIC)?;
        let (version, _) = (rest.get_u16_le(), rest.get_u16_le());
        Some(Self {
            version,
            payload_bytes: rest.get_u32_le() as usize,
            journal: JournalId(rest.get_u64_le()),
            generation: rest.get_u64_le(),
            sequence: rest.get_u64_le(),
            durable_commits: rest.get_u64_le(),
            previous_checksum: rest.get_u32_le(),
            first_entry: Some(rest.get_u32_le()).filter(|&place| place != NO_ENTRY),
        })
    }
}

fn checksum_of(commit: &[u8]) -> u32 {
    firn_checksum::crc32c_append(firn_checksum::crc32c(&commit[..CHECKED_BYTES]), &commit[HEADER_BYTES..])
}

/// The checksum of a header and its payload, if it holds.
pub(super) fn verify(commit: &[u8]) -> Option<u32> {
    Some(checksum_of(commit)).filter(|checksum| commit[CHECKED_BYTES..HEADER_BYTES] == checksum.to_le_bytes())
}
