//! A chunk: whole frames that are compressed, encrypted and checked alone.

use std::fmt::Display;
use std::ops::Range;

use bytes::{Bytes, BytesMut};
use firn_log::{Extent, StoredOffset, Verified};
use firn_records::{Codec, Offset};

use crate::keys::{DataKey, Purpose, TAG_BYTES};

/// The codec of a chunk that is not compressed, and the key of one that is not encrypted.
const PLAIN: u8 = 0;
const ZSTD: u8 = 1;
/// AES-256-GCM, under the data key in the segment's index.
const DATA_KEY: u8 = 1;

#[derive(Clone, Copy, Debug, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct Chunk {
    #[rkyv(with = StoredOffset)]
    pub base_offset: Offset,
    #[rkyv(with = StoredOffset)]
    pub end_offset: Offset,
    pub max_timestamp_ms: i64,
    /// In the `.log` object.
    pub position: u64,
    pub stored_bytes: u32,
    /// Once decrypted and decompressed.
    pub plain_bytes: u32,
    pub frame_count: u32,
    /// CRC32C of the stored bytes.
    pub checksum: u32,
    pub codec: u8,
    pub key: u8,
}

impl Chunk {
    /// Checks every frame of a local extent, and describes it as a plain chunk at `position`. Also says whether
    /// compression is worth a try. The error is for a person.
    pub fn seal(extent: &Extent, bytes: Bytes, position: u64) -> Result<(Self, bool), String> {
        u32::try_from(bytes.len() + TAG_BYTES).map_err(|_| "a batch is larger than 4 GiB")?;
        let (size_bytes, checksum) = (bytes.len(), firn_checksum::crc32c(&bytes));
        let Verified { frames, fault } = Verified::check(bytes, extent.offsets.clone());
        if let Some((place, error)) = fault {
            return Err(format!("{error}, at byte {}", extent.positions.start + place as u64));
        }
        let batches = frames.iter().map(|frame| &frame.batch);
        let chunk = Self {
            base_offset: extent.offsets.start,
            end_offset: extent.offsets.end,
            max_timestamp_ms: batches.clone().map(|batch| batch.max_timestamp_ms()).max().unwrap_or(-1),
            position,
            stored_bytes: size_bytes as u32,
            plain_bytes: size_bytes as u32,
            frame_count: frames.len() as u32,
            checksum,
            codec: PLAIN,
            key: PLAIN,
        };
        let compressed = batches.filter(|batch| batch.codec() != Codec::None).map(|batch| batch.size_bytes());
        Ok((chunk, compressed.sum::<usize>() < size_bytes - size_bytes / 8))
    }

    /// The compressed form of the chunk's bytes, with room for a tag, unless it saves too little to repay its readers.
    pub fn compress(&mut self, plain: &[u8], level: i32) -> Option<Vec<u8>> {
        let mut stored = zstd::bulk::compress(plain, level).ok()?;
        if stored.len() >= plain.len() - plain.len() / 32 {
            return None;
        }
        stored.shrink_to(stored.len() + TAG_BYTES);
        self.codec = ZSTD;
        self.describe(&stored);
        Some(stored)
    }

    /// The position must be final, as it makes the nonce. The chunk grows by [`TAG_BYTES`].
    pub fn encrypt(&mut self, key: &DataKey, bytes: &mut Vec<u8>) {
        self.key = DATA_KEY;
        key.encrypt(Purpose::Chunk, self.position, &self.facts(), bytes);
        self.describe(bytes);
    }

    fn describe(&mut self, stored: &[u8]) {
        (self.stored_bytes, self.checksum) = (stored.len() as u32, firn_checksum::crc32c(stored));
    }

    /// What encryption binds the bytes to, beside their segment.
    pub(super) fn facts(&self) -> Vec<u8> {
        let wide = [self.position, self.base_offset.0, self.end_offset.0, self.max_timestamp_ms as u64];
        let narrow = [self.plain_bytes, self.frame_count];
        [wide.map(u64::to_le_bytes).as_flattened(), narrow.map(u32::to_le_bytes).as_flattened(), &[self.codec]].concat()
    }

    /// Checks the stored bytes, and returns their frames. `key` is the segment's, if it has one. Bytes that nothing
    /// else refers to are decrypted in place. The error is for a person.
    pub fn open(&self, stored: Bytes, key: Option<&DataKey>) -> Result<Verified, String> {
        let failed = |reason: &dyn Display| {
            format!("in the chunk of offsets {} to {}, {reason}", self.base_offset, self.end_offset.0 - 1)
        };
        if self.codec > ZSTD || self.key > DATA_KEY {
            return Err(failed(&format_args!("codec {} and key {} need a newer firn", self.codec, self.key)));
        }
        let packed = match (self.key, key) {
            (PLAIN, None) if firn_checksum::crc32c(&stored) == self.checksum => stored,
            (PLAIN, None) => return Err(failed(&"the checksum does not match")),
            // The tag shows all that the checksum would.
            (DATA_KEY, Some(key)) => self.decrypt(stored, key).ok_or_else(|| failed(&"decryption fails"))?,
            _ => return Err(failed(&"the index contradicts itself on encryption")),
        };
        let plain = if self.codec == ZSTD { self.decompress(&packed).map_err(|error| failed(&error))? } else { packed };
        let mut verified = Verified::check(plain, self.offsets());
        verified.frames.shrink_to_fit();
        verified.fault.map_or(Ok(verified), |(_, error)| Err(failed(&error)))
    }

    fn decrypt(&self, stored: Bytes, key: &DataKey) -> Option<Bytes> {
        let mut bytes = BytesMut::from(stored);
        let size_bytes = key.decrypt(Purpose::Chunk, self.position, &self.facts(), &mut bytes)?;
        bytes.truncate(size_bytes);
        Some(bytes.freeze())
    }

    /// In one pass, where the output is the window, so the input has no say in what is allocated.
    fn decompress(&self, packed: &[u8]) -> Result<Bytes, String> {
        match zstd::bulk::decompress(packed, self.plain_bytes as usize) {
            Ok(plain) if plain.len() == self.plain_bytes as usize => Ok(plain.into()),
            Ok(_) => Err("decompression gives fewer bytes than the index says".to_owned()),
            Err(error) => Err(format!("decompression fails ({error})")),
        }
    }

    /// Whether its frames lie in the object as they are.
    pub fn is_plain(&self) -> bool {
        (self.codec, self.key) == (PLAIN, PLAIN)
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.base_offset..self.end_offset
    }

    pub fn positions(&self) -> Range<u64> {
        self.position..self.position.saturating_add(self.stored_bytes.into())
    }
}
